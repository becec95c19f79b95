#pragma once

#include "actors/core/node_context.hpp"
#include "runtime/base/addresses.hpp"
#include "transports/connect/connection_manager.hpp"
#include "transports/join/join_session.hpp"

namespace tutti::detail {

/// The members that a joining process is to try: `first`, then this process, which is known to run,
/// and then the lowest ranks that are awake.
std::vector<record> join_contacts(const node_context& node, process_id first);

/// A restarted rank 0 knows only its own address, so a job that has no rank 0 keeps calling there.
///
/// If the call comes too late, rank 0 has started a second job. That rank 0 alone decides which job
/// ends, so that never both do. While it is its job's only member it stops, and is called when it
/// starts again. Otherwise it expels each caller, which can then join anew.
class rejoin_call {
public:
  /// Stops the node with `errc::expelled`. It is called from a timer.
  using expeller = std::function<void(std::string cause)>;

  rejoin_call(node_context& node, connection_manager& connections, expeller expel);

  void on_update();

  /// The answer to another job's call, or nothing if the server is to hang up.
  std::optional<join_protocol::refusal> answer(const join_protocol::rejoin_request& call);

private:
  bool wanted() const;
  duration interval() const;
  void call_if_due();
  void open_session(std::unique_ptr<channel> link);
  void end_call();
  void give_way(std::string cause);

  node_context& node_;
  connection_manager& connections_;
  expeller expel_;
  std::optional<resolver> rank_0_;
  std::optional<join_session> session_;
  /// When the last call ended, or when the present one will have. Nothing while rank 0 is there.
  std::optional<time_point> last_call_;
  std::string why_expelled_;
  timer next_call_{[this] { call_if_due(); }};
  timer expulsion_{[this] { expel_(why_expelled_); }};
};

} // namespace tutti::detail
