// Measures what Tutti costs in idle CPU, heap allocations and memory. Run it on two ranks; rank 0
// prints one JSON object.

#include "memory.hpp"
#include "rows.hpp"
#include "tutti_backend.hpp"

#include <atomic>
#include <chrono>
#include <ctime>
#include <new>
#include <thread>

namespace {

using namespace bench;
using namespace std::chrono_literals;
using std::chrono::steady_clock;

std::atomic<std::uint64_t> allocations;

void* allocate(std::size_t size, std::size_t alignment) {
  allocations.fetch_add(1, std::memory_order_relaxed);
  void* block = nullptr;
  if (posix_memalign(&block, std::max(alignment, sizeof(void*)), size) != 0)
    throw std::bad_alloc{};
  return block;
}

/// The share of one core that rank 1, with all its threads, uses while it waits for a message.
double waiting_cpu_percent(tutti_backend& net) {
  net.barrier();
  if (net.rank() == 0) {
    std::this_thread::sleep_for(2s);
    net.send(1, data_tag, {});
    return 0;
  }
  const auto start = steady_clock::now();
  const auto cpu_start = std::clock();
  net.receive(0, data_tag, {});
  const double cpu_seconds = static_cast<double>(std::clock() - cpu_start) / CLOCKS_PER_SEC;
  return 100 * cpu_seconds / std::chrono::duration<double>{steady_clock::now() - start}.count();
}

/// Calls of `operator new`, on any thread, for one operation of `row` once it is warm.
template <class Row>
double allocations_per_operation(tutti_backend& net, Row row) {
  // Few enough to fit between two heartbeats, which allocate, even on a busy machine.
  constexpr int steps = 500;
  std::uint64_t serial = 0;
  const auto run = [&] {
    net.barrier();
    const auto before = allocations.load();
    for (int i = 0; i < steps; ++i)
      row.template step<coverage::whole>(net, serial++);
    return static_cast<double>(allocations.load() - before);
  };
  // Warming up has no fixed length, since it depends on scheduling when an overflow slab is first
  // needed, and when the progress thread first makes an operation.
  constexpr int most_runs = 200;
  double counted = run();
  for (int runs = 1; runs < most_runs && net.largest(counted) != 0; ++runs)
    counted = run();
  return counted / (steps * Row::operations);
}

constexpr std::size_t flood_messages = 1'000'000;
constexpr std::size_t flood_message_bytes = 1024;
constexpr std::size_t flood_window = 1024;

bool stalls(const tutti::request<void>& send) {
  const auto limit = steady_clock::now() + 500ms;
  while (!send.test()) {
    if (steady_clock::now() > limit)
      return true;
    std::this_thread::sleep_for(100us);
  }
  return false;
}

/// Floods rank 1, which waits in a barrier, and joins that barrier once no more can be sent.
/// A tagged message would not do as the signal: it would queue up behind the flood.
void send_flood(const tutti::communicator& world, const buffers<>& memory) {
  std::vector<tutti::request<void>> sends(flood_window);
  bool reading = false;
  for (std::size_t serial = 0; serial < flood_messages + flood_window; ++serial) {
    const auto slot = serial % flood_window;
    if (sends[slot].valid()) {
      if (!reading && stalls(sends[slot])) {
        must(world.barrier().wait());
        reading = true;
      }
      must(sends[slot].wait());
    }
    if (serial < flood_messages) {
      write_message<coverage::whole>(memory[slot], serial);
      sends[slot] = world.send(1, tutti::tag{data_tag}, memory[slot]);
    }
  }
  if (!reading)
    must(world.barrier().wait());
}

void receive_flood(tutti_backend& net, std::span<std::byte> into) {
  net.barrier();
  for (std::size_t serial = 0; serial < flood_messages; ++serial) {
    net.receive(0, data_tag, into);
    check_message<coverage::whole>(into, serial);
  }
}

/// This rank's peak of resident memory, over what it had before the flood.
double flood_growth_mib(tutti_backend& net, const tutti::communicator& world) {
  const buffers<> memory{flood_window, flood_message_bytes};
  const double before = memory_mib("VmRSS:");
  net.barrier();
  if (net.rank() == 0)
    send_flood(world, memory);
  else
    receive_flood(net, memory[0]);
  net.barrier();
  return memory_mib("VmHWM:") - before;
}

} // namespace

// The standard library builds the array and nothrow forms on these.
void* operator new(std::size_t size) {
  return allocate(size, alignof(std::max_align_t));
}
void* operator new(std::size_t size, std::align_val_t alignment) {
  return allocate(size, static_cast<std::size_t>(alignment));
}
void operator delete(void* block) noexcept {
  std::free(block);
}
void operator delete(void* block, std::size_t) noexcept {
  std::free(block);
}
void operator delete(void* block, std::align_val_t) noexcept {
  std::free(block);
}
void operator delete(void* block, std::size_t, std::align_val_t) noexcept {
  std::free(block);
}

int main() {
  auto node = must(tutti::node::start());
  tutti_backend net{node};
  if (net.size() != 2) {
    if (net.rank() == 0)
      fail("tutti-costs needs 2 ranks: tutti run -n 2 tutti-costs");
    return 0;
  }
  if (allocations.load() == 0)
    fail("starting a node counted no allocation, so operator new is not the one that counts");

  std::string members;
  const auto report = [&](const std::string& name, double mine) {
    members += (members.empty() ? "\"" : ", \"") + name + "\": ";
    members += std::to_string(net.largest(mine));
  };
  report("waiting_cpu_percent", waiting_cpu_percent(net));
  report("idle_resident_mib", memory_mib("VmRSS:"));
  report("allocations_per_message", allocations_per_operation(net, latency_row{8}));
  report("allocations_per_barrier", allocations_per_operation(net, barrier_row{}));
  report("allocations_per_allreduce", allocations_per_operation(net, allreduce_row{8}));
  const double growth = flood_growth_mib(net, tutti::communicator::world(node));
  report("flood_sender_growth_mib", net.rank() == 0 ? growth : 0);
  report("flood_receiver_growth_mib", net.rank() == 1 ? growth : 0);

  if (net.rank() == 0)
    std::printf("{%s}\n", members.c_str());
  must(node.stop());
}
