#pragma once

#include "actors/core/node_context.hpp"
#include "actors/membership/membership_client.hpp"
#include "actors/membership/rejoin_call.hpp"
#include "transports/connect/connection_manager.hpp"
#include "transports/join/join_session.hpp"

#include <deque>
#include <list>

namespace tutti::detail {

class membership;

/// Answers the processes that want to join the running job. That of the coordinator lets them in,
/// and the others refer them to it. It also answers `tutti top` and `tutti dump`. It lives until
/// the node has stopped.
class join_server {
public:
  join_server(node_context& node, connection_manager& connections, membership& owner,
              membership_client& client);

  /// Takes the line of a stranger that has proved the secret.
  void take(std::unique_ptr<channel> line);

  /// Lets the process's owner in, as long as the node runs. See `owner_token`.
  void leave_pass(const credentials& self);

  /// A round that began at that time has shown that this process leads, and has a majority.
  void on_confirmed(time_point began);

  /// The directory has changed.
  void on_news();

private:
  using place = std::list<std::shared_ptr<join_session>>::iterator;

  /// The last process of a rank that was let in here.
  struct admitted {
    std::uint64_t ticket = 0;
    process_id id = stranger;
  };

  /// An application that waits for a majority.
  struct pending {
    std::weak_ptr<join_session> talk;
    admission::application asked;
    time_point since;
  };

  bool on_duty() const;
  void consider(const std::shared_ptr<join_session>& talk, const admission::application& asked);
  void turn_away_pending();
  std::optional<admission::message> answer_at_once(const admission::application& asked) const;
  join_session& talk_over(std::unique_ptr<channel> line);
  admission::message answer(const admission::application& asked);
  std::optional<admission::refusal> objection_to(const admission::application& asked) const;
  std::size_t free_rank() const;
  admission::welcome welcome_for(process_id newcomer) const;
  std::vector<record> contacts() const;

  node_context& node_;
  connection_manager& connections_;
  membership& owner_;
  membership_client& client_;
  /// How long an application waits for a majority before the join client is told to try again.
  duration majority_patience_;
  std::list<std::shared_ptr<join_session>> talks_;
  std::map<std::size_t, admitted> admitted_;
  std::deque<pending> pending_;
  timer next_review_{[this] { turn_away_pending(); }};
  unique_fd pass_;
  rejoin_call rejoin_;
};

} // namespace tutti::detail
