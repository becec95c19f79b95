// What only the transports over a fabric do. The mock's first two adapters are the dialer's.

#include "runtime/base/byte_io.hpp"
#include "transports/fabric/wire.hpp"
#include "transports/with_memory.hpp"

#include <gmock/gmock.h>

namespace tutti::test {
namespace {

using fabric::event;

struct on_a_mock : testing::Test, with_memory {
  on_a_mock() : with_memory("mock") {
    EXPECT_TRUE(world.step_until([&] { return near->rails() == 2; }));
  }

  mock_fabric::adapter& adapter(std::size_t index) { return *world.mock().adapters.at(index); }
};

TEST_F(on_a_mock, a_large_message_is_read_over_both_rails) {
  put_pattern();
  EXPECT_TRUE(pattern_lands());
  EXPECT_GE(std::min(adapter(2).bytes_read, adapter(3).bytes_read), memory.size() / 4);
}

TEST_F(on_a_mock, reads_move_off_a_rail_that_fails) {
  adapter(3).failing = true;
  put_pattern();
  EXPECT_TRUE(pattern_lands());
  EXPECT_EQ(near->rails(), 1U);
}

TEST_F(on_a_mock, a_large_message_is_registered_once_for_each_rail_and_only_while_it_moves) {
  const auto before = world.mock().regions();
  put_pattern();
  EXPECT_TRUE(pattern_lands());
  for (const std::size_t index : {0, 1, 2, 3})
    EXPECT_EQ(adapter(index).large_registrations, index == 2 ? 2 : 1) << "one is the window's";
  EXPECT_EQ(adapter(2).bytes_read + adapter(3).bytes_read, memory.size());
  EXPECT_EQ(world.mock().regions(), before);
}

TEST_F(on_a_mock, the_nodes_own_memory_is_registered_once_for_all_that_lands_in_it) {
  const auto before = world.mock().regions();
  std::optional<lasting_memory::range> listed{std::in_place, far_loop.lasting_ranges(), memory};
  for (int round = 0; round < 3; ++round) {
    std::ranges::fill(memory, std::byte{});
    far_log.landed = 0;
    put_pattern();
    EXPECT_TRUE(pattern_lands());
  }
  EXPECT_EQ(adapter(2).large_registrations, 2) << "one is the window's";
  EXPECT_EQ(adapter(3).large_registrations, 1);
  EXPECT_EQ(adapter(0).large_registrations, 3) << "a peer's key is for one message";
  listed.reset();
  EXPECT_EQ(world.mock().regions(), before);
}

TEST_F(on_a_mock, a_buffer_that_reaches_beyond_the_nodes_own_memory_is_registered_by_itself) {
  const lasting_memory::range listed{far_loop.lasting_ranges(),
                                     std::span{memory}.first(memory.size() - 1)};
  put_pattern();
  EXPECT_TRUE(pattern_lands());
  EXPECT_TRUE(listed.registrations.empty());
}

TEST_F(on_a_mock, sparse_memory_is_registered_once_for_each_part_until_its_pages_are_freed) {
  const auto before = world.mock().regions();
  lasting_memory::sparse_area listed{far_loop.lasting_ranges(), memory};
  const auto land = [&](std::size_t offset, std::size_t size) {
    near->put(target.key, offset, byte_view{lent}.first(size));
    EXPECT_TRUE(world.step_until([&] { return near_log.sent == near->posted(); }));
    return adapter(2).large_registrations - 1;
  };
  constexpr std::size_t part = 1 << 20;
  EXPECT_EQ(land(0, part), 1);
  EXPECT_EQ(land(part, part), 2);
  EXPECT_EQ(land(0, part), 2);
  listed.forget(std::span{memory}.subspan(part - 1, 1));
  EXPECT_EQ(land(part, part), 2);
  EXPECT_EQ(land(0, part), 3);
  EXPECT_EQ(land(1, part), 4) << "it takes the place of both";
  EXPECT_EQ(world.mock().regions(), before + 2) << "one for each rail";
  listed.forget(memory);
  EXPECT_EQ(world.mock().regions(), before);
}

TEST_F(on_a_mock, messages_of_the_same_bytes_share_a_key_until_the_last_has_ended) {
  const auto before = world.mock().regions();
  for (int copy = 0; copy < 3; ++copy)
    put_pattern();
  ASSERT_TRUE(world.step_until([&] { return near_log.sent == near->posted(); }));
  EXPECT_EQ(far_log.landed, 3 * memory.size());
  EXPECT_EQ(adapter(0).large_registrations, 1);
  EXPECT_EQ(world.mock().regions(), before);
}

TEST_F(on_a_mock, middle_sized_messages_take_the_rails_in_turn) {
  for (std::size_t count = 1; count <= 4; ++count) {
    near->put(target.key, 0, byte_view{lent}.first(200'000));
    ASSERT_TRUE(world.step_until([&] { return near_log.sent == near->posted(); }));
  }
  EXPECT_GT(std::min(adapter(2).bytes_read, adapter(3).bytes_read), 0U);
}

TEST_F(on_a_mock, a_message_goes_in_pieces_if_either_side_cannot_register_it) {
  for (const std::size_t side : {0, 2}) {
    std::ranges::fill(memory, std::byte{});
    far_log.landed = 0;
    for (const std::size_t index : {0, 1, 2, 3})
      adapter(index).pins_little = index / 2 == side / 2;
    put_pattern();
    EXPECT_TRUE(pattern_lands());
    EXPECT_EQ(adapter(2).bytes_read + adapter(3).bytes_read, 0U);
  }
}

TEST_F(on_a_mock, a_message_without_the_token_is_dropped) {
  send({.tag = 1}, {});
  ASSERT_TRUE(receive(1));
  // The next in the sequence, by someone who has guessed all but the token.
  std::string forged = adapter(2).last_message;
  fabric::prefix head{};
  std::memcpy(&head, forged.data(), sizeof head);
  head = {head.id, head.mark + fabric::sequence_step, head.token + 1};
  std::memcpy(forged.data(), &head, sizeof head);
  adapter(2).report(event::type::message, forged);
  world.step();
  send({.tag = 2}, {});
  ASSERT_TRUE(receive(2));
  EXPECT_EQ(far_log.headers.back().tag, 2U);
}

TEST_F(on_a_mock, a_burst_of_small_frames_shares_messages_and_keeps_its_order) {
  constexpr std::uint64_t count = 200;
  const int before = adapter(2).messages;
  // Every 50th is too large for a batch.
  const auto content = [](std::uint64_t i) { return pattern(i % 50 == 30 ? 1000 : i % 20, i); };
  for (std::uint64_t i = 0; i < count; ++i)
    send({.word = i}, content(i));
  ASSERT_TRUE(receive(count));
  for (std::uint64_t i = 0; i < count; ++i) {
    ASSERT_EQ(far_log.headers[i].word, i);
    ASSERT_TRUE(same(far_log.payloads[i], content(i)));
  }
  EXPECT_LT(adapter(2).messages - before, int{count} / 2);
  EXPECT_TRUE(world.step_until([&] { return near_log.sent == near->posted(); }));
}

TEST_F(on_a_mock, a_batch_is_no_longer_than_the_largest_message) {
  adapter(0).facts.max_immediate = 2000;
  // A frame that has had to wait makes the channel read its limits again.
  for (int i = 0; i < 100; ++i)
    send({.tag = 1}, pattern(1000, i));
  ASSERT_TRUE(receive(100));
  const int before = adapter(2).messages;
  for (int i = 100; i < 200; ++i)
    send({}, pattern(1024, i));
  ASSERT_TRUE(receive(200));
  EXPECT_LT(adapter(2).messages - before, 50);
  EXPECT_LE(adapter(2).longest_message, fabric::largest_message);
  for (int i = 100; i < 200; ++i)
    ASSERT_TRUE(same(far_log.payloads[i], pattern(1024, i)));
}

TEST_F(on_a_mock, a_library_that_copies_takes_a_frame_from_the_senders_buffer) {
  const bytes content = pattern(near->limits().max_short, 1);
  ASSERT_GT(content.size(), 4096U);
  send({}, content);
  EXPECT_EQ(adapter(0).joined, 1);
  ASSERT_TRUE(receive(1));
  EXPECT_TRUE(same(far_log.payloads[0], content));
}

TEST_F(on_a_mock, a_batch_whose_frame_is_cut_short_closes_the_channel) {
  send({}, {});
  ASSERT_TRUE(receive(1));
  fabric::prefix head{};
  std::memcpy(&head, adapter(2).last_message.data(), sizeof head);
  head.mark += fabric::sequence_step + static_cast<std::uint32_t>(fabric::message_kind::batch);
  byte_writer<std::string> cut;
  cut.plain(head);
  cut.plain(fabric::batch_entry{.size = 9});
  adapter(2).report(event::type::message, cut.bytes + "12345678");
  ASSERT_TRUE(within(20s, far_log.closed));
  EXPECT_EQ(far_log.cause, "the peer does not speak Tutti's protocol");
  EXPECT_EQ(far_log.headers.size(), 1U);
}

TEST_F(on_a_mock, a_read_that_has_begun_outlasts_conceal_and_says_when_it_ends) {
  put_pattern();
  ASSERT_TRUE(world.step_until([&] { return far->is_landing(target.key); }));
  far->conceal(target.key);
  EXPECT_TRUE(far->is_landing(target.key));
  ASSERT_TRUE(world.step_until([&] { return far_log.landed != 0; }));
  EXPECT_FALSE(far->is_landing(target.key));
}

TEST_F(on_a_mock, a_send_that_completes_with_an_error_closes_the_channel_with_it) {
  adapter(0).failing = true;
  send({}, pattern(1000, 1));
  ASSERT_TRUE(world.step_until([&] { return near_log.closed && far_log.closed; }));
  EXPECT_EQ(near_log.cause, "the mock has failed");
  EXPECT_LT(near_log.sent, near->posted());
}

TEST_F(on_a_mock, a_lost_message_closes_its_channel_although_none_follows) {
  adapter(2).to_lose = 1;
  send({}, pattern(1000, 1));
  ASSERT_TRUE(within(20s, far_log.closed));
  EXPECT_EQ(far_log.cause, "the mock has lost a message");
}

TEST_F(on_a_mock, a_message_that_another_has_lost_leaves_the_channel_open) {
  adapter(2).report(event::type::lost, "someone else's");
  EXPECT_FALSE(within(10s, far_log.closed));
}

TEST_F(on_a_mock, an_overrun_closes_every_channel_and_refuses_new_ones) {
  adapter(0).report(event::type::broken, "overrun");
  ASSERT_TRUE(world.step_until([&] { return near_log.closed; }));
  EXPECT_EQ(near_log.cause, "overrun");
  recorder later;
  const auto chan =
      near_transport->dial(near_transport->routes(far_transport->address(), true).at(0)).value();
  chan->deliver_to(&later);
  ASSERT_TRUE(world.step_until([&] { return later.closed; }));
  EXPECT_EQ(later.cause, "overrun");
}

TEST_F(on_a_mock, a_fabric_that_carries_nothing_gives_way_before_its_peer_is_suspected) {
  adapter(2).stalled = true;
  recorder later;
  const auto chan =
      near_transport->dial(near_transport->routes(far_transport->address(), true).at(0)).value();
  chan->deliver_to(&later);
  chan->send_short({}, {});
  ASSERT_TRUE(within(config{}.liveness_timeout / 2, later.closed));
  EXPECT_THAT(later.cause, testing::HasSubstr("nothing came over the fabric"));
}

TEST_F(on_a_mock, a_caller_without_the_secret_gets_no_address) {
  const auto stranger =
      fabric::open(near_loop, "mock", world.mock().ports(1), {}, reach::this_host, "other").value();
  recorder heard;
  const auto chan = stranger->dial(stranger->routes(far_transport->address(), true).at(0)).value();
  chan->deliver_to(&heard);
  ASSERT_TRUE(world.step_until([&] { return heard.closed; }));
  EXPECT_THAT(heard.cause, testing::HasSubstr("does not know this job's secret"));
}

} // namespace
} // namespace tutti::test
