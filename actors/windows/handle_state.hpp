#pragma once

#include "actors/windows/remote_window_actor.hpp"
#include "actors/windows/window_actor.hpp"

namespace tutti::detail {

/// What the copies of a `window` share. It keeps the node's parts alive, and frees the actor.
struct window_tenancy {
  window_tenancy(std::shared_ptr<node_context> of, window_parts parts, std::span<std::byte> memory,
                 shareable_memory own);
  window_tenancy(const window_tenancy&) = delete;
  window_tenancy& operator=(const window_tenancy&) = delete;
  ~window_tenancy();

  std::shared_ptr<node_context> node;
  actor_registry& actors;
  window_actor& actor;
};

/// The same for the copies of a `remote_window`.
struct view_tenancy {
  view_tenancy(std::shared_ptr<node_context> of, window_parts parts, window_key key);
  view_tenancy(const view_tenancy&) = delete;
  view_tenancy& operator=(const view_tenancy&) = delete;
  ~view_tenancy();

  std::shared_ptr<node_context> node;
  actor_registry& actors;
  remote_window_actor& actor;
};

} // namespace tutti::detail
