#pragma once

#include "actors/remote/correspondents.hpp"
#include "actors/remote/courier.hpp"
#include "actors/remote/exports.hpp"
#include "actors/remote/group_desk.hpp"
#include "actors/remote/imports.hpp"
#include "actors/remote/incoming.hpp"
#include "actors/remote/open_requests.hpp"
#include "actors/remote/outgoing.hpp"
#include "actors/remote/registrar.hpp"
#include "actors/remote/reporter.hpp"
#include "actors/remote/subscribers.hpp"

namespace tutti::detail {

/// The courier's state, in parts that call each other. It needs the progress lock.
///
/// Users' code that an errand runs may send, and then the courier's handlers run within it. They
/// only add to the tables, and never touch the groups or the intakes.
class mail_room {
  std::shared_ptr<post_office> shared_office_;

public:
  mail_room(node_context& home, endpoint_table& endpoints, message_router& router, courier& owner);
  ~mail_room();

  /// Such as "rank 3 (host b)".
  std::string describe(process_id peer) const;

  /// Has a letter dealt with in its turn among the errands.
  void sort_later(process_id peer, std::unique_ptr<letter> next);
  void on_peer_gone(process_id peer, const fault& why);
  void on_change(const membership_change& change, std::uint64_t serial);

  /// Sends all that waits, ends all that depends on other processes, and lets the node stop.
  void close_soon();

  node_context& node;
  message_router& messages;
  poller& loop;
  courier& actor;
  const process_id self;
  post_office& office;

  correspondents peers;
  exports exported{*this};
  imports imported{*this};
  open_requests requests;
  outgoing outbox{*this};
  incoming inbox{*this};
  registrar services{*this};
  group_desk groups{*this};
  subscribers listeners{node};
  reporter reports{rank_of(self)};
  std::uint64_t stalls = 0;

private:
  void sort(process_id peer, std::unique_ptr<letter> next);
  bool on_note(process_id peer, const letter& note);
  bool on_delegated(process_id peer, const letter& note);
  void fail_requests_at(process_id peer, const fault& why);
  void close();
};

} // namespace tutti::detail
