#pragma once

#include "apps/testing/simulation.hpp"
#include "support/checks.hpp"

#include <set>

namespace tutti::test {

/// A simulated job, with what tests ask of it.
class sim_cluster : public detail::simulation {
public:
  using simulation::simulation;

  /// Steps for long enough that what is under way has arrived.
  void settle() {
    for (int i = 0; i < 500; ++i)
      step();
  }

  /// Steps until `pending` has ended. One that hangs would hang its destructor too, so that aborts.
  template <class T>
  result<T> finish(request<T>& pending) {
    if (!run_until([&] { return pending.ended(); }, std::chrono::seconds{20})) {
      ADD_FAILURE() << "a request hangs";
      std::abort();
    }
    return pending.wait();
  }

  template <class T>
  result<T> finish(request<T>&& pending) {
    return finish(pending);
  }

  std::uint64_t pool_counter(int index, const char* name) {
    return std::get<std::uint64_t>(core(index).pool_actor().state().at(name));
  }

  detail::pinned_actor& endpoint(int index, int peer) {
    return *core(index).endpoint_actor(static_cast<detail::process_id>(peer));
  }

  std::uint64_t endpoint_counter(int index, int peer, const char* name) {
    return std::get<std::uint64_t>(endpoint(index, peer).state().at(name));
  }
};

/// The least memory that a pool can be given, so that credit runs out soon.
inline detail::config tiny_pool() {
  return {.slab_count = 1, .slab_size = byte_count{128 << 10}};
}

} // namespace tutti::test
