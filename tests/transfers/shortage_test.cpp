// A rank meets a limit. Its own operation takes another path or fails, and nobody is blamed.

#include "support/lowered_limit.hpp"
#include "system/job.hpp"

#include <tutti/window.hpp>

#include <filesystem>
#include <fstream>
#include <thread>

#include <malloc.h>
#include <sys/resource.h>

namespace tutti::test {
namespace {

void wait_for_other_threads_to_sleep() {
  for (const auto& thread : std::filesystem::directory_iterator{"/proc/self/task"}) {
    for (std::string stat; thread.path().filename() != std::to_string(::gettid()) &&
                           std::getline(std::ifstream{thread.path() / "stat"}, stat) &&
                           stat.find(") S ") == std::string::npos;)
      std::this_thread::yield();
  }
}

/// While it lives, `malloc` has nothing left for this thread.
class without_memory {
public:
  without_memory() {
    // A thread that is just starting, or that gets its arena between our two steps, would be far
    // above the limit, which no process is that has grown into its own.
    for (rlim_t used = 0; used != address_space();) {
      limit_.reset();
      wait_for_other_threads_to_sleep();
      used = address_space();
      limit_.emplace(RLIMIT_AS, used);
    }
    for (std::size_t size = 1 << 20; size >= sizeof hoard_; size /= 2)
      while (void* block = std::malloc(size))
        *static_cast<void**>(block) = std::exchange(hoard_, block);
  }
  without_memory(const without_memory&) = delete;
  without_memory& operator=(const without_memory&) = delete;
  ~without_memory() {
    while (hoard_ != nullptr)
      std::free(std::exchange(hoard_, *static_cast<void**>(hoard_)));
  }

private:
  static rlim_t address_space() { return static_cast<rlim_t>(process_status("VmSize")) << 10; }

  std::optional<lowered_limit> limit_;
  void* hoard_ = nullptr;
};

void expect_all_members(const node& self, const communicator& world) {
  EXPECT_EQ(world.agree(1).wait().value().absent.size(), 0U);
  EXPECT_EQ(self.members().size(), static_cast<std::size_t>(world.size()));
  EXPECT_OK(world.agree(1).wait());
}

TEST(shortage, of_memory_loses_none_of_a_flood_of_unexpected_messages) {
  SKIP_UNDER_SANITIZERS();
  run_ranks({}, [](node& self, const communicator& world) {
    constexpr std::uint32_t count = 20'000;
    std::array<std::uint32_t, 64> data{};
    ASSERT_OK(world.barrier().wait());
    if (world.rank() == 1) {
      ASSERT_OK(world.probe(0, label).wait());
      for (std::uint32_t i = 0; i <= count; ++i)
        (void)world.send(0, tag{i}, std::vector(data.size(), i));
    } else {
      const without_memory none;
      ASSERT_OK(world.send(1, label, data).wait());
      // The last one first, so that the pool fills and its index is built.
      for (std::uint32_t i = 0; i <= count; ++i) {
        const auto wanted = (i + count) % (count + 1);
        ASSERT_OK(world.receive(1, tag{wanted}, data).wait());
        ASSERT_EQ(data.back(), wanted);
      }
    }
    expect_all_members(self, world);
  });
}

/// The first collectives of the world, with `limit` in force on one rank.
template <class Limit, class... Args>
void check_collectives(int victim, Args... args) {
  run_ranks({.ranks = 3}, [&](node& self, const communicator& world) {
    for (int peer = 0; peer < world.size(); ++peer)
      ASSERT_OK(world.flush(peer).wait());
    ASSERT_OK(world.agree(1).wait());
    std::vector numbers(300'000, 1);
    {
      std::optional<Limit> limit;
      if (world.rank() == victim)
        limit.emplace(args...);
      ASSERT_OK(world.allreduce(numbers, sum).wait());
      ASSERT_OK(world.duplicate().wait().value().allreduce(numbers, sum).wait());
    }
    EXPECT_TRUE(numbers == std::vector(300'000, 9));
    expect_all_members(self, world);
  });
}

TEST(shortage, of_memory_on_the_rank_that_makes_the_banks_leaves_collectives_working) {
  SKIP_UNDER_SANITIZERS();
  check_collectives<without_memory>(0);
}

TEST(shortage, of_memory_on_a_rank_that_maps_the_banks_leaves_collectives_working) {
  SKIP_UNDER_SANITIZERS();
  check_collectives<without_memory>(2);
}

TEST(shortage, of_room_for_more_banks_fails_a_burst_of_collectives_and_names_the_rank) {
  run_ranks({.ranks = 2}, [](node& self, const communicator& world) {
    // Enough to make a communicator start its providers.
    std::vector large(2 << 20, 1);
    ASSERT_OK(world.barrier().wait());
    std::vector<communicator> all;
    for (int i = 0; i < 12; ++i) {
      all.push_back(world.duplicate().wait().value());
      ASSERT_OK(all.back().allreduce(large, sum).wait());
    }
    // While rank 1 is still in the last of those calls, that communicator would keep its banks.
    ASSERT_OK(world.barrier().wait());
    // Rank 1 comes late, so that the calls of rank 0 are all pending at once.
    std::optional<lowered_limit> limit;
    if (world.rank() == 0)
      limit.emplace(RLIMIT_FSIZE, 4096);
    else
      ASSERT_OK(world.barrier().wait());
    std::vector<request<std::vector<int>>> pending;
    for (const communicator& each : all)
      pending.push_back(each.allreduce(std::vector(1000, 1), sum));
    const auto last = pending.back().wait();
    ASSERT_FALSE(last);
    EXPECT_EQ(last.error().code(), errc::out_of_resources);
    EXPECT_THAT(last.error().message(), testing::HasSubstr("rank 0 has no banks"));
    if (world.rank() == 0) {
      ASSERT_OK(world.barrier().wait());
    }
    EXPECT_EQ(pending.front().wait().value(), std::vector(1000, 2));
    expect_all_members(self, world);
  });
}

TEST(shortage, of_file_size_leaves_collectives_working) {
  check_collectives<lowered_limit>(0, RLIMIT_FSIZE, rlim_t{4096});
}

TEST(shortage, of_descriptors_leaves_collectives_working) {
  SKIP_UNDER_SANITIZERS();
  check_collectives<lowered_limit>(1, RLIMIT_NOFILE, rlim_t{0});
}

TEST(shortage, of_memory_for_a_collective_s_scratch_fails_it_everywhere_with_the_cause) {
  SKIP_UNDER_SANITIZERS();
  const job plan{.variables = {{"TUTTI_TRANSPORTS", "tcp"},
                               {"TUTTI_BANK_SIZE", "128MiB"},
                               {"TUTTI_FRAGMENT_SIZE", "128MiB"}}};
  run_ranks(plan, [](node& self, const communicator& world) {
    const std::unique_ptr<int, void (*)(void*)> zeros{
        static_cast<int*>(std::calloc(32 << 20, sizeof(int))), std::free};
    ASSERT_OK(world.barrier().wait());
    {
      std::optional<without_memory> none;
      if (world.rank() == 0)
        none.emplace();
      EXPECT_FAILS(world.allreduce(std::span{zeros.get(), 32 << 20}, sum).wait(),
                   errc::out_of_resources, "rank 0 has no memory");
    }
    expect_all_members(self, world);
  });
}

TEST(shortage, fails_the_allocation_of_a_window_and_names_the_resource) {
  SKIP_UNDER_SANITIZERS();
  run_ranks({.ranks = 1}, [](node& self, const communicator&) {
    const auto allocate_under = [&](int resource, rlim_t value) {
      const lowered_limit limit{resource, value};
      return window::allocate(self, byte_count{1 << 30});
    };
    EXPECT_FAILS(allocate_under(RLIMIT_FSIZE, 4096), errc::out_of_resources, "file");
    EXPECT_FAILS(allocate_under(RLIMIT_NOFILE, 0), errc::out_of_resources, "descriptor");
    EXPECT_FAILS(allocate_under(RLIMIT_AS, 1 << 30), errc::out_of_resources, "memory");
  });
}

} // namespace
} // namespace tutti::test
