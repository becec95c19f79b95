#pragma once

#include "actors/caf/compat.hpp"
#include "actors/core/node_context.hpp"

#include <tutti/membership.hpp>

#include <list>

namespace tutti::detail {

/// Those who want to hear of membership changes. Each is first told who is there.
class subscribers {
public:
  explicit subscribers(node_context& node) : node_(node) {}

  void set_handler(membership_handler handler);
  void add(const actor_ptr& actor);

  /// Numbers a change that the directory shows already, and that `tell` will pass on later.
  std::uint64_t count_change() { return ++changes_; }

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

  node_context& node_;
  std::uint64_t changes_ = 0;
  membership_handler handler_;
  std::uint64_t handler_serial_ = 0;
  std::list<subscriber> actors_;
};

} // namespace tutti::detail
