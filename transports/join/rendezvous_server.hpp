#pragma once

#include "transports/join/join_session.hpp"

#include <list>
#include <map>

namespace tutti::detail {

/// Runs in rank 0 before the job starts. It collects the join requests of the other initial ranks,
/// and answers them all once every rank has come.
class rendezvous_server {
public:
  struct listener {
    virtual ~listener() = default;

    /// The job is running already, and has these members.
    virtual void on_rejoin_request(std::vector<record> members) = 0;

    /// Every rank has come. `close` must follow.
    virtual void on_complete(join_protocol::message answer) = 0;

    /// After `close`: all callers have heard the answer, or their time is up.
    virtual void on_empty() = 0;
  };

  /// `silence_limit` is how long a caller may be silent.
  rendezvous_server(poller& owner, join_protocol::join_request own, std::string rank_0_address,
                    duration silence_limit, listener& user);

  void take(std::unique_ptr<channel> chan);

  /// Lets the job start once `delay` has passed. Without this call it never starts.
  void open(duration delay);

  /// Redirects all callers to a running job, until there has been no news of that job for a while.
  void redirect_to(std::vector<record> members);

  /// Who is missing, and what is known of the reasons.
  join_protocol::join_status missing() const;

  /// Sends `answer` to the waiting ranks, and gives them `limit` to hear it.
  void close(const join_protocol::message& answer, duration limit);

private:
  struct caller {
    std::optional<join_session> session;
    /// Set while this caller waits for the other ranks.
    std::optional<join_protocol::join_request> asked;
  };
  using place = std::list<caller>::iterator;

  void on_message(place who, join_protocol::message said);
  void on_join_request(place who, join_protocol::join_request asked);
  std::optional<join_protocol::refusal> check(const join_protocol::join_request& asked) const;
  void on_rejoin_request(join_protocol::rejoin_request& call);
  void remove(place who);
  void try_to_start();

  poller& owner_;
  join_protocol::join_request own_;
  std::string root_address_;
  duration silence_limit_;
  listener& user_;
  std::list<caller> callers_;
  std::map<int, place> present_;
  /// Whether each rank has been here.
  std::vector<bool> seen_;
  /// The last thing that went wrong, which may be why a rank is missing.
  std::string last_problem_;
  std::vector<record> running_;
  bool open_ = false;
  bool closed_ = false;
  timer opening_;
  timer stale_;
  timer closing_;
};

} // namespace tutti::detail
