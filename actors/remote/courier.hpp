#pragma once

#include "actors/core/pinned_actor.hpp"
#include "actors/messaging/endpoint_table.hpp"
#include "actors/messaging/message_router.hpp"

#include <tutti/membership.hpp>

namespace tutti::detail {

class remote_state;
struct packet;

/// The actor that the messages of all remote actors pass, on their way to and from the endpoints.
/// Its handlers run inside posts, so they leave all that may run users' code to callbacks: see
/// `remote_context::later`. Its parts are in `remote_state`, so that this header needs no CAF.
class courier final : public pinned<courier>, frame_handler, peer_observer {
public:
  // From a proxy.
  struct outbound {
    std::unique_ptr<packet> next;
  };
  struct unsendable {
    std::unique_ptr<packet> failed;
  };

  // From the endpoints.
  struct arrived {
    frame received;
    process_id peer;
  };
  struct peer_gone {
    fault why;
    process_id peer;
  };

  /// From the membership actor.
  struct changed {
    membership_change change;
  };

  courier(node_context& node, endpoint_table& endpoints, message_router& messages);
  ~courier() override;

  node_context& node() const { return node_; }

  /// Implements `node_context::warn`.
  void warn(warning_kind kind, std::string text) const;

  /// Has the poller warn of each callback that outlasts `stall_limit`.
  void warn_of_slow_code() const;

  /// Whether it has finished stopping.
  bool closed() const;

  /// Whether it cannot finish stopping until peers have answered.
  bool awaits_peers() const;

  /// For a poller beyond the first, which has no log of its own.
  void pass_warnings_to(const courier& first, std::string prefix);

  void run() override;

  void handle(start& message);
  void handle(interrupted& message);
  void handle(stop& message);
  void handle(outbound& message);
  void handle(unsendable& message);
  void handle(arrived& message);
  void handle(peer_gone& message);
  void handle(changed& message);

private:
  friend class remote_state;

  void on_frame(frame&& received, process_id peer) override {
    post<arrived>(std::move(received), peer);
  }
  void on_peer_gone(process_id peer, const fault& why) override { post<peer_gone>(why, peer); }
  void report(state_report& out) const override;
  void count_parts(statistics_query& out) const override;
  void list_pending(pending_list& out) override;

  node_context& node_;
  std::unique_ptr<remote_state> state_;
  bool stopping_ = false;
};

} // namespace tutti::detail
