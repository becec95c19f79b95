#pragma once

#include "actors/caf/compat.hpp"
#include "actors/core/node_context.hpp"

#include <tutti/membership.hpp>

#include <list>

namespace tutti::detail {

/// The user's handler and actors that hear of membership changes. Each is first told the current
/// members. It runs in callbacks, except for `count_change`.
class membership_subscribers {
public:
  explicit membership_subscribers(node_context& node) : node_(node) {}

  void set_handler(membership_handler handler);
  void add(const actor_ptr& actor);

  /// Numbers a change that the directory shows already, and that `notify` will pass on later.
  std::uint64_t count_change() { return ++last_serial_; }

  void notify(const membership_change& change, std::uint64_t serial);
  void close();

private:
  struct subscriber {
    actor_ptr actor;
    /// The last change that it has heard of. The directory may be ahead of `notify`.
    std::uint64_t serial;
  };

  void list_members(const membership_handler& to) const;
  void drop_exited();

  node_context& node_;
  std::uint64_t last_serial_ = 0;
  membership_handler handler_;
  std::uint64_t handler_serial_ = 0;
  std::list<subscriber> actors_;
};

} // namespace tutti::detail
