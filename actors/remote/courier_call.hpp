#pragma once

#include "actors/core/operation.hpp"

namespace tutti::detail {

/// A user's request that the courier serves, such as a look-up. The hooks run in its handlers.
struct courier_call : operation {
  // Its kind is `probe`, so that dropping the request cancels it. `more` makes `operation` destroy
  // it through the virtual destructor.
  courier_call(node_context& node, process_id peer, std::string text)
      : operation(node, operation_kind::probe, traffic::control, {.peer = peer}),
        what(std::move(text)) {
    more();
  }

  std::string describe() const final { return what; }

  virtual void begin() = 0;

  /// Its deadline has passed. Returns true if it has succeeded with what it has so far.
  virtual bool succeed_at_deadline() { return false; }

  /// It is about to be cancelled or to time out.
  virtual void withdraw() {}

  std::string what;
};

} // namespace tutti::detail
