#include "actors/membership/agreement/electorate.hpp"

#include "actors/core/process_index.hpp"

namespace tutti::detail {

electorate::electorate(const directory& peers, process_id self) : peers_(peers), self_(self) {
  if (peers.unchanged_since_start(index_of(self)))
    settle();
}

void electorate::settle() {
  settled_ = {};
  for (const process_id each : peers_.living())
    if (!peers_.asleep(each))
      settled_.insert(each);
  former_voters_.clear();
  cannot_be_removed_ = false;
}

void electorate::on_update(const std::optional<record>& before, const record& now, bool leased,
                           time_point promises_end) {
  const bool had_vote = settled_.contains(now.id);
  settled_.erase(now.id);
  // Others stop counting a process that quiesces, so it comes back as a newcomer does.
  if (now.id == self_) {
    settled_ = {};
    return;
  }
  if (now.state == member_state::alive && !now.asleep()) {
    former_voters_.erase(now.id);
    return;
  }
  const bool proven_gone = now.state != member_state::alive && !now.voted_out;
  if (before && before->id == now.id && before->asleep()) {
    if (const auto known = former_voters_.find(now.id); known != former_voters_.end())
      known->second.proven_gone = proven_gone;
    // The quiesced member may have resumed, and be counted by those who have heard that.
    else if (now.voted_out)
      former_voters_[now.id] = {now.host, false};
    return;
  }
  // One that was voted out may still vote elsewhere. And while this process had no lease, one that
  // has gone may have helped to remove it.
  if (now.voted_out || !leased) {
    former_voters_[now.id] = {now.host, proven_gone};
  } else if (had_vote) {
    std::erase_if(departed_, [&](const auto& each) { return precedes(each.first, now.id); });
    departed_.emplace_back(now.id, promises_end);
  }
}

bool electorate::count(const rank_set& consenting, std::optional<time_point> removal) const {
  std::size_t ayes = 0;
  std::size_t noes = 0;
  std::size_t lowest_aye = most_ranks;
  std::size_t lowest_no = most_ranks;
  const auto against = [&](process_id who) {
    ++noes;
    lowest_no = std::min(lowest_no, index_of(who));
  };
  for (const process_id each : peers_.living()) {
    if (peers_.asleep(each))
      continue;
    if (!consenting.contains(each)) {
      against(each);
    } else if (settled_.contains(each)) {
      ++ayes;
      lowest_aye = std::min(lowest_aye, index_of(each));
    }
  }
  const bool excused = noes == 0 && cannot_be_removed_;
  for (const auto& [who, state] : former_voters_)
    if (!(excused && state.proven_gone))
      against(who);
  for (const auto& [who, promises_end] : departed_)
    if (removal && promises_end > *removal)
      against(who);
  return noes == 0 || ayes > noes || (ayes == noes && lowest_aye < lowest_no);
}

std::size_t electorate::doubts() const {
  const auto unsettled = [this](process_id each) {
    return !peers_.asleep(each) && !settled_.contains(each);
  };
  return former_voters_.size() + std::ranges::count_if(peers_.living(), unsettled);
}

bool electorate::on_one_host() const {
  const host_id here = peers_.host_of(self_);
  return std::ranges::all_of(former_voters_,
                             [&](const auto& each) { return each.second.host == here; }) &&
         std::ranges::all_of(peers_.living(),
                             [&](process_id each) { return peers_.host_of(each) == here; });
}

} // namespace tutti::detail
