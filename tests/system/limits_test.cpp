// Huge messages, and bounds on memory.

#include "support/child_process.hpp"
#include "system/job.hpp"

#include <tutti/window.hpp>

#include <sys/mman.h>
#include <unistd.h>

namespace tutti::test {
namespace {

constexpr std::size_t mib = 1 << 20;

/// Gigabytes of addresses on a few megabytes of memory. Every `window` bytes are the same pages,
/// except those round 2^31 and 2^32 and at the end, which are private.
class sparse_buffer {
public:
  static constexpr std::size_t window = 2 * mib;

  explicit sparse_buffer(std::size_t size) : size_(size), mapped_((size / window + 2) * window) {
    base_ = static_cast<std::byte*>(::mmap(nullptr, mapped_, PROT_READ | PROT_WRITE,
                                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
    const int file = ::memfd_create("window", 0);
    EXPECT_EQ(::ftruncate(file, window), 0);
    for (std::size_t at = 0; at < size; at += window)
      if (!is_private(at))
        ::mmap(base_ + at, window, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED | MAP_POPULATE,
               file, 0);
    ::close(file);
  }
  ~sparse_buffer() { ::munmap(base_, mapped_); }

  std::span<std::byte> all() const { return {base_, size_}; }

  /// Calls `visit(memory, seed)` for each stretch that has content of its own.
  void for_each_window(const std::function<void(std::span<std::byte>, std::size_t)>& visit) const {
    for (std::size_t at = 0; at < size_; at += window)
      if (at == window || is_private(at))
        visit(all().subspan(at, std::min(window, size_ - at)), at);
  }

  bool untouched_past_the_end() const { return base_[size_] == std::byte{}; }

private:
  bool is_private(std::size_t at) const {
    return (at + window) % (std::size_t{1} << 31) <= window || at + window >= size_;
  }

  std::size_t size_;
  std::size_t mapped_;
  std::byte* base_;
};

void fill(std::span<std::byte> memory, std::size_t seed) {
  std::ranges::copy(pattern(memory.size(), seed), memory.begin());
}

void check(std::span<std::byte> memory, std::size_t seed) {
  EXPECT_TRUE(same(memory, pattern(memory.size(), seed))) << "at " << seed;
}

TUTTI_OVER_EVERY_ROUTE(limits);

TEST_P(limits, messages_of_2_to_the_31_and_2_to_the_32_plus_1_bytes_are_exact) {
  SKIP_UNDER_SANITIZERS();
  run_ranks(ranks(2), [](node&, const communicator& world) {
    for (const auto size : {std::size_t{1} << 31, (std::size_t{1} << 32) + 1}) {
      const sparse_buffer buffer{size};
      if (world.rank() == 0) {
        buffer.for_each_window(fill);
        EXPECT_OK(world.send(1, tag{}, buffer.all()).wait());
      } else {
        EXPECT_EQ(world.receive(0, tag{}, buffer.all()).wait().value().size.value(), size);
        buffer.for_each_window(check);
        EXPECT_TRUE(buffer.untouched_past_the_end());
      }
    }
  });
}

TEST_P(limits, a_put_of_2_to_the_32_plus_1_bytes_is_exact) {
  SKIP_UNDER_SANITIZERS();
  if (std::string{GetParam().name} == "shm_two_copies")
    GTEST_SKIP() << "it takes seconds, and is served as it is over TCP";
  run_ranks(ranks(2), [](node& self, const communicator& world) {
    const sparse_buffer buffer{(std::size_t{1} << 32) + 1};
    const auto ours = window::expose(self, buffer.all()).value();
    const auto key = world.broadcast(1, std::vector{ours.key()}).wait().value()[0];
    if (world.rank() == 0) {
      buffer.for_each_window(fill);
      EXPECT_OK(remote_window(self, key).put_synchronous(0, buffer.all()).wait());
    }
    EXPECT_OK(world.barrier().wait());
    buffer.for_each_window(check);
    EXPECT_TRUE(buffer.untouched_past_the_end());
  });
}

TEST_P(limits, pieces_that_add_up_past_2_to_the_31_need_only_fragment_memory) {
  SKIP_UNDER_SANITIZERS();
  run_ranks(ranks(2), [](node&, const communicator& world) {
    // The same two pieces over and over, so the message is far larger than its buffer.
    constexpr std::size_t repeats = 1100;
    const auto piece = layout::contiguous(byte_count{mib});
    const auto shape = layout::strided(repeats, 0, layout::indexed({2 * mib, 0}, piece));
    auto data = world.rank() == 0 ? pattern(3 * mib, 1) : bytes(3 * mib);
    const long before = process_status("VmHWM");
    if (world.rank() == 0) {
      EXPECT_OK(world.send(1, tag{}, laid_out(data, shape)).wait());
    } else {
      const auto got = world.receive(0, tag{}, laid_out(data, shape)).wait();
      EXPECT_EQ(got.value().size.value(), repeats * 2 * mib);
    }
    // Over TCP, a sender also keeps up to 8 MiB until it is confirmed.
    const bool keeps = world.rank() == 0 && GetParam().name == std::string_view{"tcp"};
    EXPECT_LT(process_status("VmHWM") - before, (keeps ? 12 : 4) << 10);
    auto wanted = pattern(3 * mib, 1);
    if (world.rank() == 1)
      std::fill_n(wanted.begin() + mib, mib, std::byte{});
    EXPECT_TRUE(same(data, wanted));
  });
}

TEST_P(limits, on_allocations_idle_memory_and_a_flood_of_a_million_messages_hold) {
  SKIP_UNDER_SANITIZERS();
  const std::string program = TUTTI_BIN_DIR "/tutti-costs";
  const auto costs =
      run({tutti_command, "run", "-n", "2", program}, {.environment = GetParam().variables});
  ASSERT_EQ(costs.status, 0) << costs.err;
  const auto figure = [&](const std::string& name) {
    return std::stod(costs.out.substr(costs.out.find(name)).substr(name.size() + 2));
  };
  for (const std::string operation : {"message", "barrier", "allreduce"})
    EXPECT_EQ(figure("allocations_per_" + operation), 0) << operation;
  EXPECT_LT(figure("idle_resident_mib"), 24);
  EXPECT_LT(figure("flood_sender_growth_mib"), 64);
  EXPECT_LT(figure("flood_receiver_growth_mib"), 64);
}

TEST_P(limits, senders_outrun_a_receiver_that_then_asks_for_the_last_tag_first) {
  run_ranks(ranks(3), [](node& self, const communicator& world) {
    constexpr std::uint32_t count = 30'000;
    constexpr std::size_t size = 1024;
    const auto data = pattern(size + count, 1);
    const auto content = [&](std::uint32_t i) { return std::span{data}.subspan(i, size); };
    std::vector<request<void>> sends;
    for (std::uint32_t i = 0; world.rank() != 0 && i < count; ++i)
      sends.push_back(world.send(0, tag{i}, content(i)));
    ASSERT_OK(world.barrier().wait());
    bytes into(size);
    for (std::uint32_t k = 0; world.rank() == 0 && k < count; ++k) {
      const auto i = k < 100 ? count - 1 - k : k - 100;
      for (const int source : {1, 2}) {
        ASSERT_OK(world.receive(source, tag{i}, into).wait());
        ASSERT_TRUE(same(into, content(i)));
      }
      if (k == 99) {
        EXPECT_LE(pool_counter(self, "unexpected_bytes"), 32 << 20);
        EXPECT_GT(pool_counter(self, "slabs_retired"), 0);
      }
    }
    EXPECT_OK(wait_all(sends));
    EXPECT_TRUE(world.rank() != 0 || pool_counter(self, "slabs_rearmed") > 0);
  });
}

} // namespace
} // namespace tutti::test
