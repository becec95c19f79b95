#pragma once

#include "actors/caf/handles.hpp"
#include "runtime/base/process_id.hpp"

#include <boost/container/small_vector.hpp>

#include <unordered_map>

namespace tutti::detail {

class mail_room;

/// The local actors that other processes know of.
///
/// Each time a handle goes to a peer counts as a loan, and the actor is kept alive until all loans
/// have come back. A peer without loans may still have a proxy, and is told when the actor exits.
/// An entry lasts as long as its actor, so that a handle which is being serialised while the last
/// loan comes back can still be found.
class exports {
public:
  struct entry {
    struct holder {
      process_id peer;
      std::uint64_t loans;
    };

    caf::weak_actor_ptr address;
    /// Null without loans.
    actor_ptr kept;
    boost::container::small_vector<holder, 1> holders;
    std::optional<caf::error> exit_reason;
    /// Its messages that wait for credit, and the proxies at which they do.
    std::uint64_t backlogged = 0;
    std::set<actor_ptr> waits_at;
  };

  explicit exports(mail_room& room);

  // -- Also in the courier's handlers -------------------------------------------------------------

  entry& enlist(const actor_ptr& actor) {
    if (last_used_ == nullptr || last_used_->address.get() != actor.get()) [[unlikely]]
      last_used_ = &find_or_add(actor);
    return *last_used_;
  }

  /// Null if the actor is gone, or was never serialised.
  actor_ptr find(caf::actor_id id) const;

  /// Counts a loan. Returns whether the actor has exited, which the peer must then be told.
  bool lend(const actor_ptr& actor, process_id peer);

  /// Tells `peer`, after what has been sent to it so far.
  void announce_exit_later(caf::actor_id id, process_id peer);

  // -- Only in errands ----------------------------------------------------------------------------

  void on_acquire(process_id peer, caf::actor_id id);
  void on_release(process_id peer, caf::actor_id id, std::uint64_t loans);
  void on_forget(process_id peer, caf::actor_id id);
  void on_peer_gone(process_id peer);

  /// Takes an actor that CAF's registry may have got out of there again, unless it is lent.
  void tidy(caf::actor_id id);

  caf::error exit_reason(caf::actor_id id) const;
  void close();

  const actor_register& caf_registry() const { return registry_; }

  /// How many actors are kept alive.
  std::uint64_t kept() const;

private:
  entry& find_or_add(const actor_ptr& actor);
  void on_exit(caf::actor_id id, const caf::error& reason);
  void announce_exit(caf::actor_id id, process_id peer);

  mail_room& room_;
  actor_register registry_;
  std::unordered_map<caf::actor_id, entry> entries_;
  entry* last_used_ = nullptr;
};

} // namespace tutti::detail
