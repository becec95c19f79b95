#pragma once

#include "actors/membership/agreement/actor_timer.hpp"
#include "actors/messaging/endpoint_table.hpp"
#include "transports/directory/member_record.hpp"
#include "transports/interface/frame.hpp"

#include <set>

namespace tutti::detail {

/// Makes sure that a member that stays hears of all who leave, even when most of the job stops at
/// once. Otherwise it would count them as silent, and lose its majority.
///
/// A stopping node holds its goodbyes back until each of its children in the overlay's tree has
/// gone or said that it stays, and until a relay has agreed to wait for it. The relay is its
/// parent, or else a child that stays, and gets all the updates that the node has kept.
class departure {
public:
  // The questions that a stopping node asks, in the `word` of a `hand_over` frame.
  static constexpr std::uint64_t do_you_stay = ~std::uint64_t{0};
  static constexpr std::uint64_t will_you_relay = do_you_stay - 1;

  departure(node_context& node, endpoint_table& endpoints, actor_timer::mailbox& owner);

  void begin(duration limit);

  /// Keeps for the relay an update that a stopping node has not spread.
  void keep(std::string update);

  /// Takes a question (`hand_over`) or its confirmation (`taken_over`).
  void on_frame(process_id peer, const frame_header& header);

  /// The endpoint for `peer` has ended, and the directory already shows why.
  void on_ended(process_id peer);

  /// Call it after every event that may have ended the wait.
  void advance();

private:
  bool may_answer(process_id peer) const;
  bool agrees(process_id peer, std::uint64_t word) const;
  void ask(process_id peer, std::uint64_t word);
  void list_children(std::size_t rank, std::vector<process_id>& found) const;
  void release(process_id relay);

  node_context& node_;
  endpoint_table& endpoints_;
  bool active_ = false;
  std::set<std::pair<process_id, std::uint64_t>> asked_;
  /// The peers for which this process has agreed to relay, until their endpoints end.
  std::set<process_id> awaited_;
  std::set<process_id> relays_;
  std::set<process_id> staying_;
  std::set<process_id> ended_;
  std::vector<std::string> kept_;
  actor_timer limit_;
};

} // namespace tutti::detail
