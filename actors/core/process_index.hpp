#pragma once

#include "runtime/base/process_id.hpp"

#include <map>
#include <vector>

namespace tutti::detail {

/// A map from processes that is as fast as an array indexed by rank. It is slower only in the rare
/// moments at which it has two incarnations of one rank.
template <class Value>
class process_index {
public:
  /// Null if there is no entry. Valid until the index changes.
  Value* find(process_id peer) {
    if (index_of(peer) >= ranks_ || by_rank_[index_of(peer)].peer != peer) [[unlikely]]
      return find_other(peer);
    return &by_rank_[index_of(peer)].value;
  }

  const Value* find(process_id peer) const { return const_cast<process_index*>(this)->find(peer); }

  /// The default value if there is no entry.
  Value get(process_id peer) const {
    const Value* found = find(peer);
    return found != nullptr ? *found : Value{};
  }

  Value& operator[](process_id peer) {
    if (index_of(peer) >= ranks_ || by_rank_[index_of(peer)].peer != peer) [[unlikely]]
      return find_or_insert(peer);
    return by_rank_[index_of(peer)].value;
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

  [[gnu::noinline, gnu::cold]] Value* find_other(process_id peer) {
    const auto found = others_.find(peer);
    return found != others_.end() ? &found->second : nullptr;
  }

  // The later incarnation will be asked for more often, so it gets the cell.
  [[gnu::noinline, gnu::cold]] Value& find_or_insert(process_id peer) {
    if (Value* found = find_other(peer))
      return *found;
    ranks_ = std::max(ranks_, index_of(peer) + 1);
    by_rank_.resize(ranks_);
    cell& quick = by_rank_[index_of(peer)];
    if (quick.peer != stranger && quick.peer > peer)
      return others_[peer];
    if (quick.peer != stranger)
      others_[quick.peer] = std::move(quick.value);
    quick = {peer};
    return quick.value;
  }

  std::vector<cell> by_rank_;
  /// The size of `by_rank_`, which the vector would compute with a division.
  std::size_t ranks_ = 0;
  std::map<process_id, Value> others_;
};

/// Whether `older` had the rank of `later` before it.
constexpr bool precedes(process_id older, process_id later) {
  return index_of(older) == index_of(later) && older < later;
}

} // namespace tutti::detail
