// The offload provider's own logic, over a mock. tests/offload/ has the real library.

#include "collectives/mock_offload.hpp"
#include "collectives/sim_job.hpp"

#include <gmock/gmock.h>

#include <thread>

namespace tutti::test {
namespace {

using mock_fault = mock_offload::fault;

/// A job whose world has the provider. Its set-up has threads, and so runs in real time.
struct offloaded : sim_job {
  explicit offloaded(const assignments& changes = {}, mock_fault what = mock_fault::none,
                     int faulty = -1)
      : sim_job("aabcc", changes), library(std::make_shared<mock_offload>(what, faulty)) {
    std::vector<request<void>> calls;
    for (int i = 0; i < size(); ++i) {
      actor(i).add_provider({"offload", 99, detail::collective_set{}.set(),
                             detail::offload_through(actor(i), library->opener())});
      calls.push_back((*this)[i].barrier());
    }
    for (auto& each : calls) {
      for (; !each.ended(); std::this_thread::yield())
        step();
      EXPECT_OK(each.wait());
    }
  }

  /// Whether the provider served what `act` called, on which all ranks have to agree.
  bool serves(detail::function_ref<void()> act) {
    const auto before = counter(0, "served_by_offload");
    act();
    for (int i = 1; i < size(); ++i)
      EXPECT_EQ(counter(i, "served_by_offload"), counter(0, "served_by_offload"));
    return counter(0, "served_by_offload") != before;
  }

  bool serves(const trial& it) {
    return serves([&] { EXPECT_TRUE(passes({it})); });
  }

  template <class T>
  bool serves_allreduce(T value, auto how) {
    return serves([&] {
      for (const auto& got :
           on_all([&](auto& world, int) { return world.allreduce(std::vector{value}, how); }))
        EXPECT_OK(got);
    });
  }

  std::shared_ptr<mock_offload> library;
};

TEST(offload, bids_only_when_asked_and_for_enough_ranks_on_several_hosts) {
  const auto is_offered = [](const char* host_letters, const char* asked, const char* rules) {
    sim_job job{host_letters, {{"offload", asked}, {"providers", rules}}};
    return job.actor(0).state().contains("served_by_offload");
  };
  EXPECT_TRUE(is_offered("ab", "true", "none"));
  EXPECT_TRUE(is_offered("aab", "true", "offload:least_ranks:3"));
  EXPECT_FALSE(is_offered("aab", "true", "offload:least_ranks:4"));
  EXPECT_FALSE(is_offered("aaa", "true", "none"));
  EXPECT_FALSE(is_offered("ab", "false", "none"));
  EXPECT_FALSE(is_offered("ab", "true", "offload:off"));
}

TEST(offload, serves_four_collectives_in_fragments_and_leaves_the_rest) {
  offloaded job{tiny_banks()};
  for (const kind what : all_kinds())
    EXPECT_EQ(job.serves({what, 700, 3}), what <= kind::allreduce) << static_cast<int>(what);
  for (const int turn : {0, 1, 2})
    EXPECT_TRUE(job.passes(assorted_trials(turn * 150, job.size(), turn)));
  EXPECT_GT(job.counter(0, "offload_mailbox_handled"), job.counter(0, "offload_library_calls"));
}

TEST(offload, gives_the_library_one_leader_for_each_host_and_says_what_serves) {
  offloaded job{{}, mock_fault::no_reduce};
  EXPECT_EQ(job.library->groups, 3);
  EXPECT_TRUE(job.serves({kind::allreduce}));
  for (const int leader : {0, 2, 3})
    EXPECT_EQ(job.text(leader, "offload_layers"), "allreduce: mock; broadcast: mock");
}

TEST(offload, declines_reducers_whose_bits_it_cannot_promise) {
  offloaded job;
  EXPECT_TRUE(job.serves_allreduce(1.5, product));
  EXPECT_TRUE(job.serves_allreduce(short{1}, max));
  EXPECT_FALSE(job.serves_allreduce(1.5, max));
  EXPECT_FALSE(job.serves_allreduce(bfloat16{1.5F}, sum));
  EXPECT_FALSE(job.serves_allreduce(located<int>{1, 2}, min_location));
  EXPECT_FALSE(job.serves({.what = kind::allreduce, .ordered = true}));
  offloaded exact{{{"reproducible", "true"}}};
  EXPECT_FALSE(exact.serves_allreduce(1.5, sum));
  EXPECT_TRUE(exact.serves_allreduce(1, sum));
}

TEST(offload, gives_all_ranks_the_same_floats_though_the_library_does_not) {
  offloaded job;
  EXPECT_TRUE(job.serves([&] {
    for (const auto& got : job.on_all([](auto& world, int self) {
           return world.allreduce(std::vector{std::array{1e30F, 0.F, -1e30F, 3.F, 4.F}[self]}, sum);
         }))
      EXPECT_EQ(got.value()[0], 7.F);
  }));
}

TEST(offload, takes_keyed_calls_only_once_they_are_admitted) {
  offloaded job;
  EXPECT_FALSE(job.serves({.what = kind::allreduce, .options = key{1}}));
  const auto before = job.counter(2, "offload_library_calls");
  std::list<attempt> attempts;
  for (int self = 0; self < job.size(); ++self) {
    job.settle();
    EXPECT_EQ(job.counter(2, "offload_library_calls"), before);
    for (std::uint32_t i = 0; i < 3; ++i) {
      const std::uint32_t name = (i + self) % 3;
      attempts.emplace_back(
          job[self], trial{.what = kind::allreduce, .count = 2048 + name, .options = key{name}});
    }
  }
  EXPECT_TRUE(job.all_right(attempts));
  EXPECT_EQ(job.counter(1, "served_by_offload"), 4U);
}

TEST(offload, leaves_what_the_library_lacks_to_the_next_provider) {
  offloaded without_reduce{{}, mock_fault::no_reduce};
  EXPECT_FALSE(without_reduce.serves({kind::reduce}));
  EXPECT_TRUE(without_reduce.serves({kind::broadcast}));
  offloaded without_broadcast{{}, mock_fault::no_broadcast};
  EXPECT_FALSE(without_broadcast.serves_allreduce(1.5, sum));
  EXPECT_TRUE(without_broadcast.serves_allreduce(1, sum));
}

TEST(offload, is_dropped_by_all_when_its_set_up_fails_on_one) {
  using enum mock_offload::fault;
  for (int host = 0; const auto& [what, cause] : {std::pair{at_once, "could not"},
                                                  {after_meeting, "could not"},
                                                  {in_trial, "could not"},
                                                  {strays, "has set it up differently"},
                                                  {no_reduce, "has set it up differently"}}) {
    offloaded job{{}, what, host};
    const int faulty = std::array{0, 2, 3}[host];
    EXPECT_TRUE(job.passes({{kind::allreduce}}));
    for (int i = 0; i < job.size(); ++i) {
      EXPECT_EQ(job.text(i, "providers"), "hierarchical,flat");
      // A rank that is no leader takes the first leader's set-up for the right one.
      const bool differs = what == strays || what == no_reduce;
      const bool sides_with_it = i == faulty || (differs && faulty == 0 && (i == 1 || i == 4));
      const auto expected = !sides_with_it ? "rank " + std::to_string(faulty) + ".* " + cause
                            : differs      ? cause
                                           : "as planned";
      EXPECT_THAT(job.text(i, "fallback"), testing::ContainsRegex("^offload: .*" + expected));
    }
    host = (host + 1) % 3;
  }
}

TEST(offload, destroys_its_groups_when_the_nodes_stop) {
  const auto library = offloaded{}.library;
  while (library->groups != 0)
    std::this_thread::yield();
}

TEST(offload, names_the_field_in_which_ranks_differ) {
  using call = request<std::vector<int>> (*)(const communicator&);
  for (const auto& [odd, field] : std::initializer_list<std::pair<call, const char*>>{
           {[](auto& on) { return on.allreduce(std::vector(9, 1), sum); }, "differ in the size"},
           {[](auto& on) { return on.allreduce(std::vector{1}, max); }, "differ in the reducer"},
           {[](auto& on) { return on.broadcast(0, std::vector{1}); }, "differ in the operation"},
           {[](auto& on) {
              auto elsewhere = on.scan(in_place, std::vector{1}, sum);
              return on.allreduce(std::vector{1}, sum);
            },
            "differ in the operation"}}) {
    offloaded job;
    const auto outcomes = job.on_all([odd = odd](auto& world, int self) {
      return self == 3 ? odd(world) : world.allreduce(std::vector{1}, sum);
    });
    for (const auto& got : outcomes) {
      EXPECT_FAILS(got, errc::mismatch, field);
      EXPECT_FAILS(got, errc::mismatch, "rank 3");
    }
  }
}

TEST(offload, lets_plain_bytes_agree_with_any_type) {
  offloaded job;
  std::vector<std::vector<int>> data{{7}, {0}, {0}, {0}, {0}};
  for (const auto& got : job.on_all([&](auto& world, int self) {
         return self == 2 ? world.broadcast(0, std::as_writable_bytes(std::span{data[self]}))
                          : world.broadcast(0, data[self]);
       }))
    EXPECT_OK(got);
  EXPECT_EQ(data, std::vector(5, std::vector{7}));
}

/// Has all ranks but `absent` call an allreduce while `meanwhile` happens, and expects that error.
/// Whatever the library writes afterwards must not reach their buffers.
void expect_end(offloaded& job, int absent, call_options options,
                detail::function_ref<void()> meanwhile, errc code, const char* text) {
  std::vector<std::vector<int>> data(job.size(), std::vector(100, 1));
  std::vector<request<void>> calls;
  for (int i = 0; i < job.size(); ++i)
    if (i != absent)
      calls.push_back(job[i].allreduce(data[i], sum, options));
  job.settle();
  meanwhile();
  for (auto& each : calls)
    EXPECT_FAILS(job.finish(each), code, text);
  const auto at_the_end = data;
  EXPECT_GT(job.library->scribble(), 0);
  job.settle();
  EXPECT_EQ(data, at_the_end);
}

TEST(offload, ends_at_a_deadline_and_names_who_has_not_called) {
  offloaded job;
  expect_end(job, 3, deadline{50ms}, [] {}, errc::timed_out, "waited for rank 3");
}

TEST(offload, ends_when_a_rank_dies) {
  offloaded job;
  expect_end(job, 2, {}, [&] { job.freeze(2); }, errc::peer_died, "rank 2");
  job.thaw(2);
}

TEST(offload, ends_when_a_rank_leaves_without_calling) {
  offloaded job;
  expect_end(job, 2, {}, [&] { job.core(2).begin_stop(); }, errc::peer_left, "rank 2");
}

TEST(offload, ends_when_the_library_fails) {
  offloaded job;
  expect_end(
      job, 2, {}, [&] { job.library->fail_at(2); }, errc::system_error,
      "offload failed on rank 3: as planned");
}

TEST(offload, goes_on_when_a_rank_leaves_that_has_done_its_part) {
  offloaded job;
  job.library->stall_at(1);
  std::list<attempt> attempts;
  for (int i = 0; i < job.size(); ++i)
    attempts.emplace_back(job[i], trial{kind::allreduce});
  for (const int done : {0, 1}) {
    ASSERT_OK(job.finish(attempts.front().pending));
    attempts.pop_front();
    job.core(done).begin_stop();
  }
  job.pass(500ms);
  EXPECT_FALSE(attempts.front().pending.ended());
  job.library->stall_at(-1);
  EXPECT_TRUE(job.all_right(attempts));
}

} // namespace
} // namespace tutti::test
