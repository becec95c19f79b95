#pragma once

#include "actors/core/operation.hpp"

namespace tutti::detail {

/// A user's request that the courier serves, such as a look-up. The hooks run in its handlers.
struct courier_call : control_call {
  courier_call(node_context& context, process_id peer, std::string text)
      : control_call(context, nullptr, peer, std::move(text)) {}

  virtual void begin() = 0;

  /// Its deadline has passed. Returns true if it has succeeded with what it has so far.
  virtual bool succeed_at_deadline() { return false; }

  /// It is about to be cancelled or to time out.
  virtual void withdraw() {}
};

} // namespace tutti::detail
