#pragma once

#include <tutti/detail/caf_version.hpp>

#include <caf/actor.hpp>
#include <caf/actor_cast.hpp>

#include <memory>
#include <string_view>
#include <vector>

namespace tutti {

namespace detail {

class group_view;

/// The part of a group that does not depend on its members' type.
struct group_base {
  std::vector<caf::strong_actor_ptr> members() const;
  caf::strong_actor_ptr next() const;
  caf::strong_actor_ptr for_key(std::string_view key) const;

  std::shared_ptr<group_view> view;
};

template <class Self, class Handle, class... Ts>
void send_as(Self& self, const Handle& to, Ts&&... contents) {
#if TUTTI_CAF_1
  self->mail(std::forward<Ts>(contents)...).send(to);
#else
  self->send(to, std::forward<Ts>(contents)...);
#endif
}

} // namespace detail

/// The actors of all ranks that have joined under one name, kept up to date as they come and go.
/// It is a handle, and any thread or actor may use it. Made by `node::open_group`.
template <class Handle>
class group {
public:
  /// The current members, ordered by rank.
  std::vector<Handle> members() const {
    std::vector<Handle> all;
    for (auto& each : base_.members())
      all.push_back(caf::actor_cast<Handle>(std::move(each)));
    return all;
  }

  /// Each member in turn. Null if there is none.
  Handle next() const { return caf::actor_cast<Handle>(base_.next()); }

  /// The member that owns `key`, the same on every rank. When a member comes or goes, only the keys
  /// that it owns get another owner. Null if there is none.
  Handle for_key(std::string_view key) const { return caf::actor_cast<Handle>(base_.for_key(key)); }

  /// Has the actor `self` send a message to each member. Returns how many there were.
  template <class Self, class... Ts>
  std::size_t send_all(Self&& self, const Ts&... contents) const {
    const auto all = members();
    for (const Handle& each : all)
      detail::send_as(self, each, contents...);
    return all.size();
  }

private:
  friend class node;

  explicit group(detail::group_base base) : base_(std::move(base)) {}

  detail::group_base base_;
};

} // namespace tutti
