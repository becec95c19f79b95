#pragma once

#include "actors/messaging/endpoint_table.hpp"
#include "actors/messaging/frames/protocol.hpp"
#include "transports/directory/member_record.hpp"

#include <map>

namespace tutti::detail {

/// The neighbours with which this member exchanges rounds. In a healthy job they form a tree of
/// depth log4 N. A member that rounds do not reach adds others, a few at a time, so the members
/// that can reach each other are connected again within a few beats.
class overlay {
public:
  overlay(node_context& node, endpoint_table& endpoints) : node_(node), endpoints_(endpoints) {}

  /// Makes the parent in the tree a neighbour.
  void attach();

  /// Adds a few more neighbours.
  void search();

  /// Drops those that `search` added, if the parent answers.
  void prune();

  bool parent_answers() const;
  bool has(process_id peer) const { return neighbours_.contains(peer); }

  /// The neighbours that can take a proposal now.
  std::vector<process_id> ready() const;
  bool is_ready(process_id peer) const;

  /// Whether `peer` has answered every proposal.
  bool is_prompt(process_id peer) const;

  void propose(process_id to, std::string bytes);
  void on_answer(process_id from);

  /// Sends only over a channel that exists, and so behind every update that this process has heard.
  void send(process_id to, frame_kind kind, std::string bytes) const;

  void on_connected(process_id peer);
  void on_neighbour_frame(process_id from, bool wanted);

  /// Both ends forget each other when either quiesces, resumes or ends.
  void on_update(const record& update);

private:
  struct neighbour {
    bool we_asked = false;
    bool they_asked = false;
    int unanswered = 0;
  };

  void ask(process_id peer, bool wanted);
  void announce(process_id peer, bool wanted) const;

  node_context& node_;
  endpoint_table& endpoints_;
  std::map<process_id, neighbour> neighbours_;
  process_id parent_ = stranger;
  /// How far `search` has come in its order of ranks.
  std::size_t searched_ = 0;
};

} // namespace tutti::detail
