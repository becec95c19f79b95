#include "system/job.hpp"

#include <future>
#include <numeric>
#include <thread>

#include <sys/mman.h>

namespace tutti::test {
namespace {

using namespace std::chrono_literals;

TUTTI_OVER_EVERY_ROUTE(messages);

TEST_P(messages, of_every_size_arrive_in_order_whether_expected_or_not) {
  run_ranks(ranks(2), [](node& self, const communicator& world) {
    const rank peer = 1 - world.rank().value();
    std::vector<std::size_t> sizes;
    for (std::size_t size = 1; size <= 4 << 20; size *= 2)
      sizes.insert(sizes.end(), {size + 1, 0, size, size - 1});
    for (const bool expected : {true, false}) {
      std::vector<request<bytes>> sends;
      std::vector<request<received<bytes>>> receives;
      const auto post_receives = [&] {
        for (const auto size : sizes)
          receives.push_back(world.receive(peer, label, bytes(size + 3)));
      };
      if (expected)
        post_receives();
      ASSERT_OK(world.barrier().wait());
      for (std::size_t i = 0; i < sizes.size(); ++i)
        sends.push_back(world.send(peer, label, pattern(sizes[i], i)));
      ASSERT_OK(world.barrier().wait());
      if (!expected)
        post_receives();
      for (std::size_t i = 0; i < sizes.size(); ++i) {
        const auto got = receives[i].wait().value();
        auto wanted = pattern(sizes[i], i);
        wanted.resize(sizes[i] + 3);
        ASSERT_EQ(got.size.value(), sizes[i]);
        ASSERT_TRUE(same(got.data, wanted)) << sizes[i] << " bytes";
      }
      EXPECT_OK(wait_all(sends));
    }
    const std::string route = GetParam().name;
    EXPECT_EQ(endpoint_state(self, peer, "transport"), route.substr(0, route.find('_')));
    EXPECT_EQ(endpoint_state(self, peer, "single_copy_bytes") != "0", route == "shm");
    EXPECT_OK(world.barrier().wait());
  });
}

TEST_P(messages, that_are_eager_end_before_they_are_received) {
  const std::size_t size = std::string_view{GetParam().name}.starts_with("shm") ? 16'000 : 30'000;
  run_ranks(ranks(2), [size](node&, const communicator& world) {
    const rank peer = 1 - world.rank().value();
    ASSERT_OK(world.send(peer, label, pattern(size, 1)).wait());
    ASSERT_OK(world.barrier().wait());
    EXPECT_TRUE(same(world.receive(peer, label, bytes(size)).wait()->data, pattern(size, 1)));
  });
}

// More than the first credit and the channel's room, so that some must wait in the backlog.
TEST_P(messages, that_are_sent_without_recall_keep_their_place_among_the_others) {
  run_ranks(ranks(2), [](node&, const communicator& world) {
    constexpr std::uint32_t count = 3000;
    const auto content = [](std::uint32_t i) { return pattern(i % 7 == 0 ? i * 8 : 8, i); };
    std::vector<bytes> kept(count);
    std::vector<request<void>> sends;
    for (std::uint32_t i = 0; world.rank() == 0 && i < count; ++i) {
      const std::span data{kept[i] = content(i)};
      sends.push_back(i % 3 == 0
                          ? world.send(1, tag{i}, data)
                          : request<void>{detail::send_without_recall(world, 1, tag{i}, data)});
    }
    ASSERT_OK(world.barrier().wait());
    for (std::uint32_t i = 0; world.rank() == 1 && i < count; ++i) {
      const auto got = world.receive(0, any_tag, bytes(content(i).size())).wait().value();
      ASSERT_EQ(got.tag.value(), i);
      ASSERT_TRUE(same(got.data, content(i)));
    }
    EXPECT_OK(wait_all(sends));
    EXPECT_FAILS(request<void>{detail::send_without_recall(world, 2, label, {})}.wait(),
                 errc::invalid_argument);
  });
}

TEST_P(messages, wildcards_take_from_everyone_and_keep_each_senders_order) {
  run_ranks(ranks(4), [](node&, const communicator& world) {
    constexpr std::uint32_t each = 100;
    const auto content = [](std::uint32_t i, rank from) {
      return pattern(i % 10 == 0 ? 100'000 : 16, i * 4 + from.value());
    };
    for (std::uint32_t i = 0; i < each; ++i)
      (void)world.send(0, tag{i}, content(i, world.rank()));
    std::array<std::uint32_t, 4> next{};
    for (std::uint32_t i = 0; world.rank() == 0 && i < 4 * each; ++i) {
      auto got = world.receive(any_source, any_tag, bytes(100'000)).wait().value();
      ASSERT_EQ(got.tag.value(), next[got.source.value()]++);
      got.data.resize(got.size.value());
      ASSERT_TRUE(same(got.data, content(got.tag.value(), got.source)));
    }
  });
}

TEST_P(messages, too_small_a_buffer_is_a_truncation_error_and_is_not_overrun) {
  run_ranks(ranks(2), [](node&, const communicator& world) {
    for (const std::size_t size : {10, 5000, 1 << 20}) {
      for (const std::size_t room : {std::size_t{0}, size - 1}) {
        if (world.rank() == 0) {
          EXPECT_OK(world.send(1, label, pattern(size, 1)).wait());
          continue;
        }
        bytes into(size);
        EXPECT_FAILS(world.receive(0, label, std::span{into}.first(room)).wait(), errc::truncated,
                     "a message of " + std::to_string(size) + " bytes");
        auto wanted = pattern(room, 1);
        wanted.resize(size);
        EXPECT_TRUE(same(into, wanted));
      }
    }
  });
}

TEST_P(messages, can_be_probed_matched_and_cancelled) {
  run_ranks(ranks(2), [](node&, const communicator& world) {
    if (world.rank() == 0) {
      auto withdrawn = world.send(1, label, pattern(200'000, 0));
      withdrawn.cancel();
      EXPECT_FAILS(withdrawn.wait(), errc::cancelled);
      EXPECT_OK(world.barrier().wait());
      auto first = world.send(1, label, pattern(200'000, 1));
      EXPECT_OK(wait_all(first, world.send_synchronous(1, label, pattern(10, 2))));
      return;
    }
    auto cancelled = world.receive(0, tag{2}, bytes(1));
    cancelled.cancel();
    EXPECT_FAILS(cancelled.wait(), errc::cancelled);
    EXPECT_FAILS(world.receive(0, tag{2}, bytes(1), within(5ms)).wait(), errc::timed_out);
    EXPECT_OK(world.barrier().wait());
    EXPECT_EQ(world.probe(any_source, any_tag).wait().value().size, byte_count{200'000});
    auto first = world.matched_probe(0, label).wait().value();
    EXPECT_EQ(world.receive(0, label, bytes(10)).wait().value().data, pattern(10, 2));
    bytes into(first.status().size.value());
    EXPECT_OK(std::move(first).receive(into).wait());
    EXPECT_TRUE(same(into, pattern(200'000, 1)));
  });
}

TEST_P(messages, with_layouts_on_either_side) {
  run_ranks(ranks(2), [](node&, const communicator& world) {
    for (const std::size_t count : {2, 1000, 300'001}) {
      for (const auto& [from, to] : {std::pair{3, 1}, {1, 2}, {3, 2}}) {
        const int stride = world.rank() == 0 ? from : to;
        const auto shape = layout::strided(count, stride * sizeof(int), layout::of<int>());
        std::vector<int> data(count * stride, -1);
        if (world.rank() == 0) {
          std::iota(data.begin(), data.end(), 0);
          EXPECT_OK(world.send(1, label, laid_out(std::move(data), shape)).wait());
          continue;
        }
        EXPECT_EQ(world.receive(0, label, laid_out(data, shape)).wait().value().count<int>(),
                  count);
        for (int i = 0; i < std::ssize(data); ++i)
          if (data[i] != (i % to == 0 ? i / to * from : -1))
            FAIL() << "element " << i << " of " << count;
      }
    }
  });
}

TEST_P(messages, that_are_active_run_their_handler_in_order_or_fail_the_sender) {
  run_ranks(ranks(2), [](node& self, const communicator& world) {
    constexpr handler_id id{7};
    constexpr std::size_t count = 1000;
    const auto content = [](std::size_t i) {
      return pattern(i % 10 == 0 ? max_active_message.value() : i % 40, i);
    };
    const rank peer = 1 - world.rank().value();
    std::promise<void> all_handled;
    std::size_t handled = 0;
    self.set_handler(id, [&](rank source, std::span<const std::byte> payload) {
      EXPECT_EQ(source, peer);
      EXPECT_TRUE(same(payload, content(handled)));
      if (++handled == count)
        all_handled.set_value();
    });
    ASSERT_OK(world.barrier().wait());
    std::vector<request<bytes>> sends;
    for (std::size_t i = 0; i + 1 < count; ++i)
      sends.push_back(self.send_active(peer, id, content(i)));
    auto unknown = self.send_active(peer, handler_id{8}, bytes(1));
    auto backwards = content(count - 1);
    std::ranges::reverse(backwards);
    const auto reversing = layout::structure(
        {{std::ssize(backwards) - 1, layout::strided(backwards.size(), -1, layout::of<char>())}});
    EXPECT_OK(self.send_active(peer, id, laid_out(backwards, reversing)).wait());
    EXPECT_FAILS(unknown.wait(), errc::unknown_handler, "no handler 8");
    EXPECT_OK(wait_all(sends));
    all_handled.get_future().get();
    EXPECT_OK(world.barrier().wait());
  });
}

TEST_P(messages, from_many_threads_with_no_progress_thread_and_no_spinning) {
  const auto plan = ranks(2, {{"TUTTI_BACKGROUND_PROGRESS", "false"}, {"TUTTI_SPIN", "0s"}});
  run_ranks(plan, [](node&, const communicator& world) {
    const rank peer = 1 - world.rank().value();
    std::vector<std::jthread> threads;
    for (std::uint32_t t = 0; t < 4; ++t) {
      threads.emplace_back([&, t] {
        for (std::uint32_t i = 0; i < 300; ++i) {
          const auto data = pattern(i % 30 == 0 ? 300'000 : 100, i + t);
          auto send = world.send(peer, tag{t}, data);
          ASSERT_TRUE(
              same(world.receive(peer, tag{t}, bytes(data.size())).wait().value().data, data));
          ASSERT_OK(send.wait());
        }
      });
    }
  });
}

TEST_P(messages, and_an_allreduce_of_64_mib_finish_while_both_callers_sleep) {
  run_ranks(ranks(2), [](node&, const communicator& world) {
    const auto data = pattern(64 << 20, 1);
    bytes into(data.size());
    std::vector<float> numbers((64 << 20) / sizeof(float), 1);
    ASSERT_OK(world.barrier().wait());
    std::array<std::promise<void>, 2> ended;
    const auto fail = [](const error& why) { ADD_FAILURE() << why; };
    if (world.rank() == 0)
      world.send(1, label, data).then([&] { ended[0].set_value(); }, fail);
    else
      world.receive(0, label, into).then([&](status) { ended[0].set_value(); }, fail);
    world.allreduce(numbers, sum).then([&] { ended[1].set_value(); }, fail);
    for (auto& each : ended)
      each.get_future().get();
    EXPECT_TRUE(world.rank() == 0 || same(into, data));
    EXPECT_EQ(std::ranges::count(numbers, 2.F), std::ssize(numbers));
  });
}

/// Whether, on rank 1, the answer to a question comes before a bulk transfer has ended.
bool an_answer_passes(const communicator& world, bytes& bulk) {
  if (world.rank() == 0) {
    auto send = world.send(1, label, bulk);
    EXPECT_OK(world.receive(1, tag{2}, bytes{}).wait());
    EXPECT_OK(wait_all(world.send(1, tag{2}, bytes{}), send));
    return false;
  }
  // The question follows the go-ahead for the bulk, so its answer starts behind the bulk.
  EXPECT_OK(world.probe(0, label).wait());
  auto receive = world.receive(0, label, bulk);
  std::promise<bool> passed;
  world.receive(0, tag{2}, bytes{})
      .then([&](auto&) { passed.set_value(!receive.ended()); }, [](const error&) {});
  EXPECT_OK(wait_all(world.send(0, tag{2}, bytes{}), receive));
  return passed.get_future().get();
}

TEST_P(messages, that_are_small_pass_a_bulk_transfer) {
  run_ranks(ranks(2), [](node&, const communicator& world) {
    bytes bulk(64 << 20);
    // A receiver that reads the bulk itself may have it all while the sender waits for a CPU.
    bool passed = false;
    for (int round = 0; round < 10 && !passed; ++round) {
      passed = an_answer_passes(world, bulk);
      ASSERT_OK(world.broadcast(1, std::span{&passed, 1}).wait());
    }
    EXPECT_TRUE(passed);
  });
}

TEST_P(messages, are_fresh_when_another_buffer_is_mapped_at_the_same_address) {
  run_ranks(ranks(2), [](node&, const communicator& world) {
    constexpr std::size_t size = 1 << 20;
    void* address = nullptr;
    for (int round = 0; round < 3; ++round) {
      address = ::mmap(address, size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | (round > 0 ? MAP_FIXED : 0), -1, 0);
      const std::span buffer{static_cast<std::byte*>(address), size};
      if (world.rank() == 0) {
        std::ranges::copy(pattern(size, round), buffer.begin());
        EXPECT_OK(world.send(1, label, buffer).wait());
      } else {
        EXPECT_OK(world.receive(0, label, buffer).wait());
        EXPECT_TRUE(same(buffer, pattern(size, round)));
      }
    }
  });
}

TEST_P(messages, that_were_sent_are_delivered_although_the_sender_stops_at_once) {
  run_ranks(ranks(2), [](node&, const communicator& world) {
    for (std::size_t i = 0; i < 500; ++i) {
      auto data = pattern(i % 100 == 0 ? 1 << 20 : 20'000, i);
      if (world.rank() == 0)
        (void)world.send(1, label, std::move(data));
      else
        ASSERT_TRUE(same(world.receive(0, label, bytes(data.size())).wait().value().data, data));
    }
    if (world.rank() == 1) {
      EXPECT_FAILS(world.receive(0, label, bytes{}).wait(), errc::peer_left, "rank 0");
    }
  });
}

TEST_P(messages, that_are_matched_arrive_although_the_receiver_stops_at_once) {
  run_ranks(ranks(2), [](node& self, const communicator& world) {
    // More than can be copied at a time, so that some have not begun when the receiver stops.
    constexpr std::size_t count = 40;
    std::vector<request<bytes>> sends;
    std::vector<request<received<bytes>>> receives;
    for (std::size_t i = 0; world.rank() == 0 && i < count; ++i)
      sends.push_back(world.send(1, label, pattern(300'000, i)));
    ASSERT_OK(world.barrier().wait());
    EXPECT_OK(wait_all(sends));
    if (world.rank() == 0)
      return;
    std::vector buffers(count, bytes(300'000));
    for (auto& each : buffers)
      receives.push_back(world.receive(0, label, std::move(each)));
    EXPECT_OK(self.stop());
    for (std::size_t i = 0; i < count; ++i)
      EXPECT_TRUE(same(receives[i].wait().value().data, pattern(300'000, i)));
  });
}

TEST_P(messages, in_collectives_on_five_ranks) {
  run_ranks(ranks(5), [](node&, const communicator& world) {
    for (const std::size_t count : {0, 1, 5000, 700'001}) {
      const auto total = world.allreduce(std::vector(count, world.rank().value()), sum).wait();
      EXPECT_TRUE(total.value() == std::vector(count, 10));
      const auto root = static_cast<int>(count % 5);
      const auto got = world.broadcast(root, pattern(count * 4, world.rank().value())).wait();
      EXPECT_TRUE(same(got.value(), pattern(count * 4, root)));
      EXPECT_OK(world.barrier().wait());
    }
  });
}

} // namespace
} // namespace tutti::test
