#pragma once

#include "actors/caf/compat.hpp"
#include "actors/core/node_context.hpp"

#include <tutti/detail/membership_type.hpp>
#include <tutti/membership.hpp>

#include <list>

namespace tutti::detail {

/// The user's handler and actors that hear of membership changes. Each is first told the current
/// members. It runs in callbacks, except for `count_change`.
class membership_subscribers {
public:
  explicit membership_subscribers(node_context& node) : node_(node) {}

  void set_handler(membership_handler handler) {
    handler_ = std::move(handler);
    handler_serial_ = last_serial_;
    if (handler_)
      list_members([this](const membership_change& change) { call_handler(handler_, change); });
  }

  void add(const actor_ptr& actor) {
    drop_exited();
    if (std::ranges::any_of(actors_, [&](const subscriber& each) { return each.actor == actor; }))
      return;
    actors_.push_back({actor, last_serial_});
    list_members([&](const membership_change& change) { send_change(actor, change); });
  }

  /// Numbers a change that the directory shows already, and that `notify` will pass on later.
  std::uint64_t count_change() { return ++last_serial_; }

  void notify(const membership_change& change, std::uint64_t serial) {
    if (handler_ && serial > handler_serial_)
      call_handler(handler_, change);
    drop_exited();
    for (const subscriber& each : actors_)
      if (serial > each.serial)
        send_change(each.actor, change);
  }

  void close() {
    handler_ = nullptr;
    actors_.clear();
  }

private:
  static void send_change(const actor_ptr& to, const membership_change& change) {
    enqueue(to, nullptr, caf::make_message_id(), caf::make_message(change));
  }

  static void call_handler(const membership_handler& handler, const membership_change& change) {
    const user_code scope{"the membership handler"};
    handler(change);
  }

  struct subscriber {
    actor_ptr actor;
    /// The last change that it has heard of. The directory may be ahead of `notify`.
    std::uint64_t serial;
  };

  void list_members(const membership_handler& to) const {
    const bool out = node_.expelled();
    for (const process_id each : node_.peers().living())
      to({membership_change::kind::joined, public_form(each)});
    if (out)
      to({membership_change::kind::expelled, public_form(node_.self())});
  }

  void drop_exited() {
    actors_.remove_if([](const subscriber& each) { return has_exited(*each.actor->get()); });
  }

  node_context& node_;
  std::uint64_t last_serial_ = 0;
  membership_handler handler_;
  std::uint64_t handler_serial_ = 0;
  std::list<subscriber> actors_;
};

} // namespace tutti::detail
