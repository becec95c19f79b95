#pragma once

#include "actors/core/node_context.hpp"
#include "actors/remote/courier_peers.hpp"
#include "actors/remote/proxy.hpp"

#include <deque>
#include <map>
#include <unordered_map>

namespace tutti::detail {

class pending_list;

/// The proxies of this process, one for each remote actor.
///
/// A periodic sweep finds those that only this table holds, and releases their references at the
/// actor's home. Such a proxy is dropped once nothing monitors it or has its address either, and
/// all that it sent is consumed. So a proxy is not remade for each message, and a monitor does not
/// keep an actor alive. It needs the progress lock.
class imports {
public:
  imports(node_context& node, courier_peers& peers, proxy::owner owner)
      : node_(node), peers_(peers), owner_(std::move(owner)), next_sweep_([this] { sweep(); }) {}

  /// Null if there is none.
  proxy* find(process_id home, caf::actor_id id) const;
  proxy* find(actor_key key) const;

  /// Finds or makes the proxy for a handle that has come from `source`, and counts a reference.
  proxy& take(process_id home, actor_key key, process_id source);

  /// For a handle that goes to a third process. Our reference keeps the actor alive until its home
  /// says, by `on_introduced`, that the recipient has one of its own.
  void pass_on(proxy& actor, process_id recipient);
  void on_introduced(process_id home, caf::actor_id id, process_id recipient);

  void on_named(process_id home, caf::actor_id id, name_ptr name);

  std::vector<actor_ptr> all() const;
  auto proxies() const { return by_key_.values(); }

  /// What the monitors of a proxy are told when its home is gone.
  caf::error exit_reason_for_lost(process_id home, const fault& why) const;

  // Only in callbacks. The caller terminates the proxies that these concern.
  void on_peer_gone(process_id peer);
  void close();

  std::uint64_t size() const { return young_.size() + old_.size(); }

  void list_pending(pending_list& out) const;

private:
  struct key {
    process_id home;
    caf::actor_id id;

    friend bool operator==(const key&, const key&) = default;
    friend std::uint64_t hash_bits(const key& of) { return of.id + (number_of(of.home) << 32); }
  };

  void sweep();
  void sweep_one(actor_ptr handle);

  node_context& node_;
  courier_peers& peers_;
  proxy::owner owner_;
  pointer_map<key, proxy> by_key_;
  std::unordered_map<origin, process_id> homes_;
  /// These own the proxies. Most are needed only briefly, so the young ones are swept sooner.
  std::deque<actor_ptr> young_;
  std::deque<actor_ptr> old_;
  /// By recipient, home and ID.
  std::multimap<std::tuple<process_id, process_id, caf::actor_id>, actor_ptr> passed_on_;
  timer next_sweep_;
  time_point old_due_;
};

} // namespace tutti::detail
