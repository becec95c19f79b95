#pragma once

#include "collectives/engine/collective.hpp"
#include "collectives/recovery/notice.hpp"

#include <list>
#include <set>

namespace tutti::detail {

/// Finds cycles of ranks that wait for each other in calls with one key.
///
/// Ranks do not count the calls of each key. So a rank that we wait for, and whose call differs,
/// may only be at an earlier call. But none that we wait for is at a later one, and so all ranks of
/// a cycle are at the same. A call that sees a difference gets a *mark*, which passes with the
/// answers to whoever waits for it, and round a cycle comes back.
class wait_cycles {
public:
  explicit wait_cycles(process_id self) : self_(self) {}

  /// Its own mark, and those of the calls that it waits for, directly or not.
  std::vector<std::uint64_t> marks_of(const operation& call) const {
    const auto found = std::ranges::find(calls_, &call, &marked_call::address);
    return found != calls_.end() ? std::vector(found->marks.begin(), found->marks.end())
                                 : std::vector<std::uint64_t>{};
  }

  /// `call` waits for a rank whose call has `marks`. Returns whether that call `differs`, and waits
  /// for ours.
  bool note_wait(operation& call, std::span<const std::uint64_t> marks, bool differs) {
    if (marks.empty() && !differs)
      return false;
    auto found = std::ranges::find(calls_, &call, &marked_call::address);
    if (found == calls_.end())
      found = calls_.insert(found, {&call, ++serial_ << 32 | static_cast<std::uint32_t>(self_)});
    found->marks.insert(marks.begin(), marks.end());
    if (differs)
      found->marks.insert(found->own);
    // One mark is enough for a cycle, and the least gets all the way round.
    while (found->marks.size() > notice::most_marks)
      found->marks.erase(std::prev(found->marks.end()));
    return differs && std::ranges::count(marks, found->own) != 0;
  }

  void forget_ended_calls() {
    calls_.remove_if([](const marked_call& each) { return each.call->ended(); });
  }

  void clear() { calls_.clear(); }

private:
  struct marked_call {
    const operation* address() const { return call.get(); }

    operation_ref call;
    std::uint64_t own;
    std::set<std::uint64_t> marks;
  };

  process_id self_;
  std::uint64_t serial_ = 0;
  std::list<marked_call> calls_;
};

} // namespace tutti::detail
