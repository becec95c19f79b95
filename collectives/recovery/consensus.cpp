#include "collectives/recovery/consensus.hpp"

#include <algorithm>
#include <bit>

namespace tutti::detail {

namespace {

using step = vote::step;

// Clears the lowest digit in base 4 that is not 0. That tree is half as deep as the binomial one of
// the collectives, and still has most of its edges, and so of their connections.
voter_id parent_in_fixed_tree(voter_id child) {
  return child & ~(voter_id{3} << std::countr_zero(child) / 2 * 2);
}

void merge_into(agreement_value& total, const agreement_value& more) {
  total.purposes |= more.purposes;
  total.flags[0] &= more.flags[0];
  total.flags[1] &= more.flags[1];
  std::vector<agreement_value::offer> all;
  std::ranges::set_union(total.offers, more.offers, std::back_inserter(all), {},
                         &agreement_value::offer::by, &agreement_value::offer::by);
  total.offers = std::move(all);
}

} // namespace

std::vector<voter_id> consensus::awaited(call_id series) const {
  const auto found = series_.find(series);
  if (found == series_.end() || !parent_)
    return {};
  return found->second.awaited.empty() ? std::vector{*parent_} : found->second.awaited;
}

bool consensus::takes_part_in(const vote& text) const {
  const auto found = series_.find(text.series);
  if (found == series_.end())
    return false;
  const auto ahead = static_cast<std::int32_t>(text.number - found->second.decided);
  return text.series.of() == call_id::series::by_key || ahead < std::ssize(found->second.queue);
}

// A rank's parent is its nearest ancestor in a fixed tree that has not gone, or else the root. So
// two neighbours stay neighbours while both are there, and a loss needs few new connections.
void consensus::build_tree() {
  const auto root = static_cast<voter_id>(std::ranges::find(is_gone_, false) - is_gone_.begin());
  const auto parent_of = [&](voter_id child) {
    while (child != 0)
      if (child = parent_in_fixed_tree(child); !is_gone_[child])
        return child;
    return root;
  };
  parent_ = parent_of(self_);
  children_.clear();
  for (voter_id each = self_ + 1; each < is_gone_.size(); ++each)
    if (!is_gone_[each] && parent_of(each) == self_)
      children_.push_back(each);
}

void consensus::propose(call_id series, agreement_value ours) {
  series_state& at = series_[series];
  at.queue.push_back(std::move(ours));
  if (at.queue.size() == 1 && !excluded()) {
    begin_round(series, at);
    advance(series, at);
  }
}

void consensus::lose(std::span<const voter_id> voters) {
  for (const voter_id each : voters) {
    if (!is_gone_[each])
      losses_.push_back(each);
    is_gone_[each] = true;
  }
  if (losses_.size() == gone_.size())
    return;
  gone_ = losses_;
  std::ranges::sort(gone_);
  parent_.reset();
  for (auto& [series, at] : series_) {
    if (!at.queue.empty() && !excluded()) {
      begin_round(series, at);
      advance(series, at);
    }
  }
}

void consensus::begin_round(call_id series, series_state& at) {
  if (!parent_)
    build_tree();
  at.now = phase::gathering;
  at.merged = at.queue.front();
  at.awaited = children_;
  const auto greet = [&](voter_id neighbour) {
    user_.watch(neighbour);
    send(neighbour, step::hello, series, at.decided);
  };
  std::ranges::for_each(children_, greet);
  if (*parent_ != self_)
    greet(*parent_);
}

bool consensus::on_vote(voter_id from, const vote& text) {
  const auto count = is_gone_.size();
  const agreement_value& value = text.value;
  if (from >= count || from == self_ || (!text.gone.empty() && text.gone.back() >= count) ||
      (!value.absent.empty() && value.absent.back() >= count) ||
      (!value.offers.empty() && value.offers.back().by >= count))
    return false;
  if (excluded())
    return true;
  // A rank that we count as gone may not hold what we decide. Our hello tells it that it is
  // excluded, unless it counts us as gone too.
  if (is_gone_[from]) {
    if (!std::ranges::binary_search(text.gone, self_))
      send(from, step::hello, text.series, text.number);
    return true;
  }
  lose(text.gone);
  const auto found = series_.find(text.series);
  if (found == series_.end() || excluded() || is_gone_[from])
    return true;
  series_state& at = found->second;
  if (static_cast<std::int32_t>(text.number - at.decided) < 0) {
    if (text.what != step::decided)
      send(from, step::decided, text.series, text.number);
  } else if (text.number == at.decided && !at.queue.empty()) {
    take_step(from, text, at);
    advance(text.series, at);
  }
  return true;
}

void consensus::take_step(voter_id from, const vote& text, series_state& at) {
  if (text.what == step::decided && at.held)
    return decide(text.series, at, from);
  // The sender's `gone` is part of ours by now. If it is shorter, our hello is on its way.
  if (text.gone.size() != gone_.size())
    return;
  if (from == parent_ && at.now == phase::reported) {
    if (text.what == step::hello)
      send(from, step::report, text.series, at.decided, at.merged);
    else if (text.what == step::proposal)
      hold(text.series, at, text.value);
  } else if (text.what == step::report && at.now == phase::gathering) {
    if (std::erase(at.awaited, from) != 0)
      merge_into(at.merged, text.value);
  } else if (text.what == step::consent && at.now == phase::proposed) {
    std::erase(at.awaited, from);
  }
}

/// Goes on for as long as no neighbour has to be waited for.
void consensus::advance(call_id series, series_state& at) {
  while (!at.queue.empty() && at.awaited.empty()) {
    const bool root = parent_ == self_;
    if (at.now == phase::gathering && root) {
      at.merged.absent = gone_;
      hold(series, at, at.held.value_or(at.merged));
    } else if (at.now == phase::gathering) {
      at.now = phase::reported;
      send(*parent_, step::report, series, at.decided, at.merged);
    } else if (at.now == phase::proposed && root) {
      decide(series, at, self_);
    } else if (at.now == phase::proposed) {
      at.now = phase::consented;
      send(*parent_, step::consent, series, at.decided);
    } else {
      return;
    }
  }
}

void consensus::hold(call_id series, series_state& at, agreement_value value) {
  at.held = std::move(value);
  at.now = phase::proposed;
  at.awaited = children_;
  for (const voter_id child : children_)
    send(child, step::proposal, series, at.decided, *at.held);
}

void consensus::decide(call_id series, series_state& at, voter_id told_by) {
  const auto tell = [&](voter_id neighbour) {
    if (neighbour != told_by && neighbour != self_)
      send(neighbour, step::decided, series, at.decided);
  };
  tell(*parent_);
  std::ranges::for_each(children_, tell);
  ++at.decided;
  at.queue.erase(at.queue.begin());
  at.merged = {};
  at.awaited.clear();
  user_.on_decided(series, *std::exchange(at.held, std::nullopt));
  if (!at.queue.empty())
    begin_round(series, at);
}

void consensus::send(voter_id to, step what, call_id series, std::uint32_t number,
                     agreement_value value) {
  user_.send(to, {what, series, number, gone_, std::move(value)});
}

} // namespace tutti::detail
