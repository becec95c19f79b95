#pragma once

// The actors of the actor rows, which are the same over Tutti and over CAF's I/O module.

#include "driver.hpp"

#include <caf/all.hpp>

#include <functional>
#include <semaphore>

namespace bench {

/// Each message has its number, which its receiver checks.
using serial = std::uint64_t;

inline void check_serial(serial got, serial expected) {
  if (got != expected) [[unlikely]]
    fail("message " + std::to_string(got) + " came in place of " + std::to_string(expected));
}

/// Answers the last message of each burst.
inline caf::behavior responder(caf::event_based_actor* self, serial burst) {
  return {[=, expected = serial{0}](serial number) mutable {
    check_serial(number, expected++);
    if (expected % burst == 0)
      self->send(caf::actor_cast<caf::actor>(self->current_sender()), number);
  }};
}

/// When it is told a count, sends that many bursts, each after the answer to the last. Then it
/// calls `done`.
inline caf::behavior requester(caf::event_based_actor* self, const caf::actor& peer, serial burst,
                               const std::function<void()>& done) {
  struct progress {
    serial next = 0;
    std::int64_t left = 0;
  };
  const auto at = std::make_shared<progress>();
  const auto go_on = [=] {
    if (at->left-- == 0)
      return done();
    for (serial i = 0; i < burst; ++i)
      self->send(peer, at->next++);
  };
  return {[=](serial answer) {
            check_serial(answer + 1, at->next);
            go_on();
          },
          [=](std::int64_t bursts) {
            at->left = bursts;
            go_on();
          }};
}

inline serial burst_of(const std::string& row) {
  return row == "actor_stream_8B" ? window : 1;
}

/// Nanoseconds for half a round trip, or for one message of a stream. `spawn` starts the requester.
double time_requester(auto spawn, const caf::actor& peer, serial burst) {
  const auto done = std::make_shared<std::binary_semaphore>(0);
  const caf::actor requesting =
      spawn(requester, peer, burst, std::function<void()>{[done] { done->release(); }});
  const auto time_batch = [&](std::uint64_t steps) {
    const auto start = std::chrono::steady_clock::now();
    caf::anon_send(requesting, static_cast<std::int64_t>(steps));
    done->acquire();
    return std::chrono::duration<double>{std::chrono::steady_clock::now() - start}.count();
  };
  time_batch(1);
  return median_step(time_batch) / static_cast<double>(burst == 1 ? 2 : burst);
}

} // namespace bench
