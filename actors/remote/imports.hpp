#pragma once

#include "actors/remote/proxy.hpp"

#include <deque>
#include <map>
#include <unordered_map>

namespace tutti::detail {

class mail_room;

class pending_list;

/// The proxies of this process, one for each remote actor.
///
/// They are looked at from time to time. One that only this table holds gives its loans back. It is
/// dropped once nothing monitors it or has its address either, and all that it sent is consumed. So
/// a proxy is not remade for each message, and a monitor does not keep an actor alive.
class imports {
public:
  explicit imports(mail_room& room);

  /// Null if there is none.
  proxy* find(process_id home, caf::actor_id id) const;
  proxy* find(actor_key key) const;

  /// For a handle that has come from `giver`.
  proxy& take(process_id home, actor_key key, process_id giver);

  /// For a handle that goes to a third process. We keep it until the home has heard of that.
  void pass_on(proxy& actor, process_id taker);
  void on_introduced(process_id home, caf::actor_id id, process_id taker);

  std::vector<actor_ptr> all() const;

  // -- Only in errands ----------------------------------------------------------------------------

  /// Fails what waits for the actor, and all that is sent to it later.
  void end(proxy& actor, const fault& why);

  /// `end`, and fires its monitors and links.
  void bury(proxy& actor, const fault& why, caf::error reason);
  void on_peer_gone(process_id peer, const fault& why);
  void close(const fault& why);

  std::uint64_t size() const { return young_.size() + old_.size(); }

  void list_pending(pending_list& out) const;

private:
  struct key {
    process_id home;
    caf::actor_id id;

    friend bool operator==(const key&, const key&) = default;
    friend std::uint64_t hash_bits(const key& of) { return of.id + (number_of(of.home) << 32); }
  };

  void bury_with_home(proxy& actor, const fault& why);
  void sweep();
  void look_at(actor_ptr handle);

  mail_room& room_;
  flat_map<key, proxy> by_key_;
  std::unordered_map<origin, process_id> homes_;
  /// These own them. Most proxies are needed briefly, so the young ones are looked at sooner.
  std::deque<actor_ptr> young_;
  std::deque<actor_ptr> old_;
  /// By taker, home and ID.
  std::multimap<std::tuple<process_id, process_id, caf::actor_id>, actor_ptr> passed_on_;
  timer next_sweep_;
  time_point old_due_;
};

} // namespace tutti::detail
