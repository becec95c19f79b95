#pragma once

#include "collectives/recovery/notice_sender.hpp"

#include <algorithm>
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

  void on_notice(int from, const notice& text) {
    if (std::holds_alternative<notice::subscription>(text.text)) {
      if (askers_.insert(from).second && told_abstaining_)
        sender_.send(from, notice::abstention{true});
    } else if (const auto* abstention = std::get_if<notice::abstention>(&text.text)) {
      if (abstention->holds)
        abstainers_.insert(from);
      else if (abstainers_.erase(from) != 0)
        remaining_.reset();
      review();
    }
  }

  /// Tells the subscribers if our abstention has changed, and ends the waits that are over.
  void review() {
    if (std::exchange(told_abstaining_, abstaining()) != abstaining())
      for (const int each : askers_)
        sender_.send(each, notice::abstention{abstaining()});
    for (auto next = waits_.begin(); next != waits_.end();) {
      operation& op = *next++;
      if (op.word == every_peer ? all_have_gone() : has_gone(static_cast<int>(op.word))) {
        op.unlink();
        op.succeed();
      }
    }
  }

  void close(const fault& why) {
    for (auto* list : {&waits_, &abstentions_})
      while (!list->empty())
        take_front(*list).fail(why, {});
  }

private:
  /// If the rank has not gone, this subscribes to its departure.
  bool has_gone(int index) {
    if (index == ranks_.self)
      return false;
    const process_id peer = ranks_.members[index].id;
    if (abstainers_.contains(index) || sender_.loss(peer) != nullptr)
      return true;
    if (asked_.insert(index).second) {
      sender_.watch(peer);
      sender_.send(index, notice::subscription{});
    }
    return false;
  }

  // Asking takes a connection. So ranks are asked one at a time, first those that have one.
  bool all_have_gone() {
    if (!remaining_) {
      remaining_.emplace();
      for (int i = ranks_.remote_size() == 0 ? 0 : ranks_.size; i < ranks_.everybody(); ++i)
        if (i != ranks_.self)
          remaining_->push_back(i);
      std::ranges::partition(*remaining_, [&](int each) { return !sender_.is_connected(each); });
    }
    while (!remaining_->empty() && has_gone(remaining_->back()))
      remaining_->pop_back();
    return remaining_->empty() && ranks_.everybody() > 1;
  }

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
