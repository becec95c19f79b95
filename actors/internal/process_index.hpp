#pragma once

#include "process_id.hpp"

#include <map>
#include <vector>

namespace tutti::detail {

/// A map from processes that is as quick as an array by rank, but for the rare moments at which it
/// has two incarnations of one rank.
template <class Value>
class process_index {
public:
  /// Null if there is no entry. Valid until the index changes.
  Value* find(process_id peer) {
    if (index_of(peer) < by_rank_.size() && by_rank_[index_of(peer)].peer == peer) [[likely]]
      return &by_rank_[index_of(peer)].value;
    return find_other(peer);
  }

  /// The default value if there is no entry.
  Value get(process_id peer) const {
    const Value* found = const_cast<process_index*>(this)->find(peer);
    return found != nullptr ? *found : Value{};
  }

  Value& operator[](process_id peer) {
    Value* found = find(peer);
    return found != nullptr ? *found : insert(peer);
  }

  void erase(process_id peer) {
    if (others_.erase(peer) == 0 && find(peer) != nullptr)
      by_rank_[index_of(peer)] = {};
  }

private:
  struct cell {
    process_id peer = stranger;
    Value value{};
  };

  [[gnu::noinline]] Value* find_other(process_id peer) {
    const auto found = others_.find(peer);
    return found != others_.end() ? &found->second : nullptr;
  }

  // The later incarnation has the future, so it gets the cell.
  [[gnu::noinline]] Value& insert(process_id peer) {
    by_rank_.resize(std::max(by_rank_.size(), index_of(peer) + 1));
    cell& quick = by_rank_[index_of(peer)];
    if (quick.peer != stranger && quick.peer > peer)
      return others_[peer];
    if (quick.peer != stranger)
      others_[quick.peer] = std::move(quick.value);
    quick = {peer};
    return quick.value;
  }

  std::vector<cell> by_rank_;
  std::map<process_id, Value> others_;
};

/// Whether `older` had the rank of `later` before it.
constexpr bool precedes(process_id older, process_id later) {
  return index_of(older) == index_of(later) && older < later;
}

} // namespace tutti::detail
