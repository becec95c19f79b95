#pragma once

#include "rows.hpp"

#include <array>
#include <atomic>
#include <chrono>
#include <thread>

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

namespace bench {

/// Measures how far apart the cores of ranks 0 and 1 are just now, through shared memory of its own
/// and no library. A hypervisor may put them on one core, on one cache or on two, and may move
/// them.
class distance_gauge {
public:
  /// All ranks construct it together. Ranks 0 and 1 must be on one host.
  explicit distance_gauge(backend auto& net) : rank_(net.rank()) {
    int file = rank_ == 0 ? ::memfd_create("distance", MFD_CLOEXEC) : -1;
    std::array<int, 2> where{::getpid(), file};
    if (rank_ == 0 && ::ftruncate(file, sizeof(slots)) != 0)
      fail("cannot make memory to measure the distance with");
    net.broadcast(0, std::as_writable_bytes(std::span{where}));
    if (rank_ == 1) {
      const auto path = "/proc/" + std::to_string(where[0]) + "/fd/" + std::to_string(where[1]);
      file = ::open(path.c_str(), O_RDWR | O_CLOEXEC);
    }
    net.barrier();
    if (rank_ > 1)
      return;
    void* memory = ::mmap(nullptr, sizeof(slots), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (memory == MAP_FAILED)
      fail("ranks 0 and 1 cannot share memory to measure their distance");
    ::close(file);
    shared_.reset(static_cast<slots*>(memory), [](slots* all) { ::munmap(all, sizeof *all); });
  }

  /// Nanoseconds for a word to reach the other rank. Ranks 0 and 1 call it together, and others get
  /// 0.
  double read() {
    if (!shared_)
      return 0;
    using clock = std::chrono::steady_clock;
    std::array<double, 5> trips{};
    for (double& each : trips) {
      const auto start = clock::now();
      for (slot& next : *shared_)
        bounce(next);
      each = std::chrono::duration<double, std::nano>{clock::now() - start}.count();
    }
    std::ranges::sort(trips);
    return trips[trips.size() / 2] / static_cast<double>(2 * shared_->size());
  }

private:
  struct slot {
    alignas(128) std::atomic<std::uint64_t> there;
    alignas(128) std::atomic<std::uint64_t> back;
  };
  using slots = std::array<slot, 32>;

  void bounce(slot& through) {
    constexpr int spins_before_yield = 1 << 14;
    ++serial_;
    if (rank_ == 0)
      through.there.store(serial_, std::memory_order_release);
    for (long spins = 0; (rank_ == 0 ? through.back : through.there) != serial_; ++spins)
      if (spins > spins_before_yield)
        std::this_thread::yield();
    if (rank_ == 1)
      through.back.store(serial_, std::memory_order_release);
  }

  int rank_;
  std::shared_ptr<slots> shared_;
  std::uint64_t serial_ = 0;
};

} // namespace bench
