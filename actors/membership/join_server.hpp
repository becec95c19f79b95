#pragma once

#include "actors/core/node_context.hpp"
#include "actors/membership/agreement/views.hpp"
#include "actors/membership/membership_client.hpp"
#include "actors/membership/rejoin_call.hpp"
#include "transports/connect/connection_manager.hpp"
#include "transports/join/join_session.hpp"

#include <deque>
#include <list>

namespace tutti::detail {

/// Answers the processes that want to join the running job. The leader's server admits them, and
/// the others redirect them to it. It also answers `tutti top` and `tutti dump`, until the node has
/// stopped.
class join_server {
public:
  struct client {
    virtual ~client() = default;
    /// Enters a new process into the directory, and tells the other members.
    virtual void admit(const record& newcomer) = 0;
    /// Expels this process, and tells those who still hear it.
    virtual void resign(std::string cause) = 0;
  };

  join_server(node_context& node, connection_manager& connections, views& agreement, client& owner,
              membership_client& inspector);

  /// Takes the channel of a caller that has proved the secret but is no member.
  void take(std::unique_ptr<channel> link);

  /// Lets the user who owns this process connect while the node runs. See `owner_token`.
  void publish_owner_token(const credentials& self);

  /// A round that began at that time has shown that this process leads a majority.
  void on_confirmed(time_point began);

  void on_update();

private:
  /// The last process of a rank that this server admitted.
  struct admitted {
    std::uint64_t request_id = 0;
    process_id id = stranger;
  };

  /// A request to join that waits for a majority.
  struct pending {
    std::weak_ptr<join_session> session;
    join_protocol::join_request asked;
    time_point since;
  };

  bool accepts_joins() const;
  void consider(const std::shared_ptr<join_session>& session,
                const join_protocol::join_request& asked);
  void redirect_overdue();
  std::optional<join_protocol::message>
  answer_at_once(const join_protocol::join_request& asked) const;
  join_protocol::message answer(const join_protocol::join_request& asked);
  std::optional<join_protocol::refusal>
  objection_to(const join_protocol::join_request& asked) const;
  std::size_t free_rank() const;
  join_protocol::welcome welcome_for(process_id newcomer) const;
  std::vector<record> contacts() const { return join_contacts(node_, views_.current_leader()); }

  node_context& node_;
  connection_manager& connections_;
  views& views_;
  client& owner_;
  membership_client& inspector_;
  /// How long a request waits for a majority before the client is told to try again.
  duration majority_timeout_;
  std::list<std::shared_ptr<join_session>> sessions_;
  std::map<std::size_t, admitted> admitted_;
  std::deque<pending> pending_;
  timer majority_timer_{[this] { redirect_overdue(); }};
  unique_fd owner_token_;
  rejoin_call rejoin_;
};

} // namespace tutti::detail
