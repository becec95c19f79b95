#pragma once

#include "actors/caf/compat.hpp"

#include <tutti/membership.hpp>

#include <list>

namespace tutti::detail {

class node_core;

/// Those who want to hear of membership changes. Each is first told who is there.
class subscribers {
public:
  explicit subscribers(node_core& node) : node_(node) {}

  void set_handler(membership_handler handler);
  void add(const actor_ptr& actor);

  /// `serial` counts the changes from 1.
  void tell(const membership_change& change, std::uint64_t serial);
  void close();

private:
  struct subscriber {
    actor_ptr actor;
    /// The last change that it has heard of. The directory may be ahead of `tell`.
    std::uint64_t serial;
  };

  void introduce(const membership_handler& to) const;
  void drop_exited();

  node_core& node_;
  membership_handler handler_;
  std::uint64_t handler_serial_ = 0;
  std::list<subscriber> actors_;
};

} // namespace tutti::detail
