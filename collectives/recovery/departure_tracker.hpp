#pragma once

#include "collectives/engine/collective.hpp"
#include "collectives/recovery/notice_sender.hpp"

#include <set>

namespace tutti::detail {

/// Runs a communicator's calls of `until_gone` and `abstain`.
///
/// A rank tells only its subscribers, so ranks that wait for nobody cost each other nothing. Only a
/// rank's own notice or the end of its connection counts, since those follow its messages.
class departure_tracker {
public:
  departure_tracker(const rank_table& ranks, notice_sender& sender)
      : ranks_(ranks), sender_(sender) {}

  /// The `word` of `op` is an index in the rank table, or `every_peer`.
  static constexpr std::uint64_t every_peer = ~std::uint64_t{0};
  void await(operation& op) { waits_.push_back(op); }

  /// This rank abstains until `op` is unlinked.
  void abstain(operation& op) { abstentions_.push_back(op); }
  bool abstaining() const { return !abstentions_.empty(); }

  void on_notice(int from, const notice& text);

  /// Tells the subscribers if our abstention has changed, and ends the waits that are over.
  void review();

  void close(const fault& why);

private:
  bool has_gone(int index);
  bool all_have_gone();

  const rank_table& ranks_;
  notice_sender& sender_;
  linked_list<operation> waits_;
  linked_list<operation> abstentions_;
  /// The ranks that have asked about us, and what they were last told.
  std::set<int> askers_;
  bool told_abstaining_ = false;
  std::set<int> asked_;
  std::set<int> abstainers_;
  /// The peers that are not known to have gone. `all_have_gone` subscribes to the last of them.
  std::optional<std::vector<int>> remaining_;
};

} // namespace tutti::detail
