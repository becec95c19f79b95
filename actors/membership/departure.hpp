#pragma once

#include "actors/membership/actor_timer.hpp"
#include "actors/messaging/endpoint_table.hpp"
#include "transports/interface/frame.hpp"
#include "transports/interface/member_record.hpp"

#include <set>

namespace tutti::detail {

/// Sees to it that a member that stays hears of all who leave, even when most of the job stops at
/// once. Otherwise it would count them as silent, and lose its majority.
///
/// A stopping node holds its goodbyes back until each of its children in the overlay's tree has
/// either gone or said that it stays, and until an heir has agreed to wait for it. The heir is its
/// parent, or else a child that stays, and gets all that the node has heard.
class departure {
public:
  // The words of a stopping node's `hand_over` frames.
  static constexpr std::uint64_t do_you_stay = ~std::uint64_t{0};
  static constexpr std::uint64_t be_my_heir = do_you_stay - 1;

  departure(node_context& node, endpoint_table& endpoints, membership& owner);

  void begin(duration limit);

  /// News that a stopping node has not spread.
  void keep(std::string news);

  /// A `hand_over` or `taken_over` frame with one of those words.
  void on_frame(process_id peer, const frame_header& header);

  /// The endpoint for `peer` has ended, and any news of that has been taken in.
  void on_ended(process_id peer);

  /// Follows every event that may have ended the wait.
  void advance();

private:
  bool may_answer(process_id peer) const;
  bool agrees(process_id peer, std::uint64_t word) const;
  void ask(process_id peer, std::uint64_t word);
  void list_children(std::size_t rank, std::vector<process_id>& found) const;
  void release(process_id heir);

  node_context& node_;
  endpoint_table& endpoints_;
  bool active_ = false;
  std::set<std::pair<process_id, std::uint64_t>> asked_;
  /// Those whose heir this process has agreed to be, until their endpoints end.
  std::set<process_id> awaited_;
  std::set<process_id> heirs_;
  std::set<process_id> staying_;
  std::set<process_id> ended_;
  std::vector<std::string> kept_;
  actor_timer limit_;
};

} // namespace tutti::detail
