#pragma once

#include "actors/remote/courier_peers.hpp"
#include "runtime/base/process_id.hpp"

#include <boost/container/small_vector.hpp>

#include <unordered_map>

namespace tutti::detail {

/// The local actors that other processes know of.
///
/// Each handle that goes to a peer counts as a reference, and the actor is kept alive until peers
/// have released them all. A peer without references may still have a proxy, and is told when the
/// actor exits. An entry lasts as long as its actor, so that a handle which is being serialised
/// while the last reference is released can still be found. It needs the progress lock.
class exports {
public:
  struct entry {
    struct holder {
      process_id peer;
      std::uint64_t references;
    };

    caf::weak_actor_ptr address;
    /// Null while no peer has a reference.
    actor_ptr kept;
    boost::container::small_vector<holder, 1> holders;
    std::optional<caf::error> exit_reason;
    /// Its messages that wait for credit, and the proxies in whose backlogs they wait.
    std::uint64_t backlogged = 0;
    std::set<actor_ptr> waits_at;
    name_ptr name;
    /// How many messages have come for it.
    std::uint64_t received = 0;
  };

  using exit_handler = std::function<void(caf::actor_id id, const caf::error& reason)>;

  /// `on_exit` is called in a callback for each tracked actor that exits.
  exports(remote_context& context, courier_peers& peers, exit_handler on_exit)
      : context_(context), peers_(peers), on_exit_(std::move(on_exit)), registry_(context.system) {}

  // -- Also in the courier's handlers -------------------------------------------------------------

  /// Finds the entry of a local actor, or adds one and watches for its exit.
  entry& track(const actor_ptr& actor) {
    if (last_used_ == nullptr || last_used_->address.get() != actor.get()) [[unlikely]]
      last_used_ = &find_or_add(actor);
    return *last_used_;
  }

  /// Null if the actor is gone, or was never serialised.
  actor_ptr find(caf::actor_id id) const;

  /// Returns whether the actor has exited, which the peer must then be told.
  bool add_reference(const actor_ptr& actor, process_id peer);

  /// Null if the actor has none.
  name_ptr name_of(caf::actor_id id) const;

  const std::unordered_map<caf::actor_id, entry>& all() const { return entries_; }

  // -- Only in callbacks --------------------------------------------------------------------------

  /// `track`, and gives the actor a name unless it has one of a later kind.
  entry& track(const actor_ptr& actor, actor_name::kind from, std::string_view name);

  /// `find`, for the receiver of a message.
  actor_ptr find_receiver(caf::actor_id id);

  /// Null if the actor is not tracked.
  entry* entry_of(caf::actor_id id);

  /// `peer` has got a handle from a third process. Returns as `add_reference` does.
  bool on_acquire(process_id peer, caf::actor_id id);

  /// Returns whether `peer` has no reference left. Call `release_if_unused` afterwards.
  bool on_release(process_id peer, caf::actor_id id, std::uint64_t references);

  void on_forget(process_id peer, caf::actor_id id);
  void on_peer_gone(process_id peer);

  /// If no peer has a reference, drops ours and the one that serialising left in CAF's registry.
  void release_if_unused(caf::actor_id id);

  caf::error exit_reason(caf::actor_id id) const;
  void close();

  const caf_registry& registry() const { return registry_; }

  /// How many actors are kept alive.
  std::uint64_t kept() const;

private:
  entry& find_or_add(const actor_ptr& actor);
  void tell_name(process_id peer, caf::actor_id id, const actor_name& name);

  remote_context& context_;
  courier_peers& peers_;
  exit_handler on_exit_;
  caf_registry registry_;
  std::unordered_map<caf::actor_id, entry> entries_;
  entry* last_used_ = nullptr;
};

} // namespace tutti::detail
