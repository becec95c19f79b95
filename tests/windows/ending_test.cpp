#include "actors/windows/window_link.hpp"
#include "windows/rig.hpp"

namespace tutti::test {
namespace {

using namespace std::chrono_literals;

TUTTI_BY_EVERY_PATH(withdrawal);

TEST_P(withdrawal, refuses_old_handles_and_new_ones) {
  window_rig net{GetParam()};
  const window& target = net.open(64);
  const auto old = net.attach(target);
  const auto own = net.attach(target, 1);
  EXPECT_OK(net.finish(old.put(0, bytes(8, std::byte{1}))));
  EXPECT_OK(net.finish(target.withdraw()));
  EXPECT_OK(net.finish(old.flush())) << "what it did has landed";
  for (const auto& handle : {old, own, remote_window{net.node(2), target.key()}}) {
    EXPECT_FAILS(net.finish(handle.put(0, bytes(8))), errc::withdrawn, "put to rank 1");
    EXPECT_FAILS(net.finish(handle.get(0, bytes(8))), errc::withdrawn);
    EXPECT_FAILS(net.finish(handle.fetch_and_op(0, 1, sum)), errc::withdrawn);
    EXPECT_FAILS(net.finish(handle.flush()), errc::withdrawn);
  }
  EXPECT_EQ(target.bytes()[7], std::byte{1});
  EXPECT_OK(net.finish(target.withdraw()));
}

TEST_P(withdrawal, at_any_moment_lets_nothing_land_after_it_has_ended) {
  window_rig net{GetParam()};
  for (int delay = 0; delay < 24; ++delay) {
    // Served, these go as frames and as messages in turn.
    const std::size_t size = delay % 2 == 0 ? 150'000 : 300'000;
    const bytes ones(size, std::byte{1});
    const window& target = net.open(size + 8);
    const remote_window handle{net.node(0), target.key()};
    std::vector<request<void>> puts;
    std::vector<request<int>> adds;
    request<void> withdrawn;
    for (int step = 0; !withdrawn.valid() || !withdrawn.ended(); ++step) {
      if (step == delay)
        withdrawn = target.withdraw();
      if (step < 24 && step % 4 == 0)
        puts.push_back(step % 8 == 0 ? handle.put(8, ones) : handle.put_with_notice(8, ones, 0));
      adds.push_back(handle.fetch_and_op(0, 1, sum));
      net.step();
    }
    const int counted = target.as<int>()[0];
    std::ranges::fill(target.bytes(), std::byte{});
    int succeeded = 0;
    for (auto& each : adds)
      succeeded += net.finish(each) ? 1 : 0;
    for (auto& each : puts)
      if (const auto ended = net.finish(each); !ended) {
        EXPECT_FAILS(ended, errc::withdrawn);
      }
    EXPECT_EQ(succeeded, counted);
    EXPECT_TRUE(same(target.bytes(), bytes(size + 8))) << delay;
  }
}

TEST_P(withdrawal, waits_for_a_silent_holder_until_it_is_declared_dead) {
  window_rig net{GetParam()};
  const window& target = net.open(64);
  const auto handle = net.attach(target);
  net.freeze(0);
  auto withdrawn = target.withdraw();
  net.settle();
  EXPECT_FALSE(withdrawn.ended());
  for (int i = 0; i < 10'000 && !withdrawn.ended(); ++i)
    net.step(20ms);
  EXPECT_OK(net.finish(withdrawn));
  EXPECT_EQ(net.node(1).members().size(), 2U);
}

TUTTI_BY_EVERY_PATH(endings);

TEST_P(endings, dropped_handles_finish_their_accesses_and_leave_no_actor) {
  window_rig net{GetParam()};
  const std::pair before{net.core(0).actors().adopted().size(),
                         net.core(1).actors().adopted().size()};
  const window& target = net.open(200'000);
  (void)remote_window{net.node(0), target.key()}.put(0, pattern(200'000, 1));
  (void)remote_window{net.node(0), target.key()};
  net.settle();
  EXPECT_TRUE(same(target.bytes(), pattern(200'000, 1)));
  EXPECT_TRUE(target.withdraw().ended()) << "no lease is left";
  net.windows.clear();
  net.settle();
  EXPECT_EQ(std::pair(net.core(0).actors().adopted().size(), net.core(1).actors().adopted().size()),
            before);
}

TEST_P(endings, a_death_of_the_target_ends_every_access_with_its_rank) {
  window_rig net{GetParam()};
  const window& target = net.open(2 << 20);
  const auto handle = net.attach(target);
  net.network().crash(detail::process_at(1));
  auto get = handle.get(0, bytes(2 << 20));
  auto add = handle.fetch_and_op(1, 1, sum);
  auto flush = handle.flush();
  EXPECT_FAILS(net.finish(add), errc::peer_died, "atomic access to rank 1");
  EXPECT_FAILS(net.finish(flush), errc::peer_died, "rank 1");
  if (const auto got = net.finish(get); !GetParam().allocated) {
    EXPECT_FAILS(got, errc::peer_died, "get from rank 1");
  }
  EXPECT_EQ(net.finish(handle.put(0, bytes(8))).error().peer(), rank{1});
  EXPECT_FAILS(net.finish(remote_window{net.node(0), target.key()}.get(0, bytes(8))),
               errc::peer_died);
}

TEST_P(endings, a_node_that_stops_withdraws_its_keys_and_gives_back_its_leases) {
  window_rig net{GetParam()};
  const window& target = net.open(1 << 20);
  const auto leaver = net.attach(target);
  const auto stayer = net.attach(target, 2);
  auto cut_short = leaver.put_synchronous(0, bytes(1 << 20));
  for (const int index : {0, 1})
    for (net.core(index).begin_stop(); !net.core(index).stopped();)
      net.step();
  EXPECT_TRUE(cut_short.ended());
  EXPECT_FAILS(leaver.get(0, bytes(8)).wait(), errc::stopped);
  EXPECT_FAILS(net.finish(stayer.get(0, bytes(8))), errc::withdrawn);
  EXPECT_OK(target.withdraw().wait());
  EXPECT_FAILS(window::allocate(net.node(1), byte_count{8}), errc::stopped);
}

TEST(windows, give_up_a_peer_whose_frames_make_no_sense) {
  using step = detail::window_step;
  struct nonsense {
    step what;
    std::vector<std::uint64_t> body;
    std::uint32_t detail = 0;
    bool leased = true;
  };
  for (const nonsense& each : std::vector<nonsense>{{step::write, {0, 8, 1}, 0, false},
                                                    {step::write, {99'999, 8, 1}},
                                                    {step::write, {UINT64_MAX, 8, 1}},
                                                    {step::write, {0, 16, 1}},
                                                    {step::read, {0, 10'000, 0, 10'000}},
                                                    {step::read, {0}},
                                                    {step::update, {0, 8, 1}, 0x08'03'0f},
                                                    {step::update, {0, 8, 1}, 0x04'03'01},
                                                    {step::fetch, {0, 8, 1}, 0x00'00'20},
                                                    {step::fetch, {0, 4, 1}, 0x08'03'01},
                                                    {step::receive_message, {1, 100'000, 5}},
                                                    {step::send_message, {0, 8}},
                                                    {step::abandon_message, {}},
                                                    {step::message_ended, {5, 1}},
                                                    {step::notify, {0}},
                                                    {step::attach, {100'000}},
                                                    {step::recall, {}}}) {
    window_rig net{served};
    const window& target = net.open(100'000);
    EXPECT_OK(net.finish(net[0].flush(1)));
    const detail::window_link link{net.core(0).endpoints(), detail::process_at(1)};
    const detail::window_side_id id{std::bit_cast<std::array<std::uint64_t, 3>>(target.key())[1]};
    // The grant comes too late for this process to release its attachment first.
    if (each.leased)
      link.send({step::attach, id, {}}, detail::bytes_of(std::uint64_t{100'000}));
    link.send({each.what, id, {}, each.detail}, std::as_bytes(std::span{each.body}));
    EXPECT_FAILS(net.finish(net[1].receive(0, label, bytes{}, within(5ms))), errc::protocol_error);
    EXPECT_TRUE(same(target.bytes(), bytes(100'000)));
  }
}

} // namespace
} // namespace tutti::test
