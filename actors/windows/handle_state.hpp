#pragma once

#include "actors/windows/remote_window_actor.hpp"
#include "actors/windows/window_actor.hpp"

namespace tutti::detail {

/// What the copies of a `window` share. It keeps the node's parts alive, and frees the actor.
struct window_handle_state {
  window_handle_state(std::shared_ptr<node_context> of, window_parts parts,
                      std::span<std::byte> memory, shareable_memory own);
  window_handle_state(const window_handle_state&) = delete;
  window_handle_state& operator=(const window_handle_state&) = delete;
  ~window_handle_state();

  std::shared_ptr<node_context> node;
  actor_registry& actors;
  window_actor& actor;
};

/// The same for the copies of a `remote_window`.
struct remote_window_handle_state {
  remote_window_handle_state(std::shared_ptr<node_context> of, window_parts parts, window_key key);
  remote_window_handle_state(const remote_window_handle_state&) = delete;
  remote_window_handle_state& operator=(const remote_window_handle_state&) = delete;
  ~remote_window_handle_state();

  std::shared_ptr<node_context> node;
  actor_registry& actors;
  remote_window_actor& actor;
};

} // namespace tutti::detail
