#include "collectives/recovery/departure_tracker.hpp"

#include <algorithm>

namespace tutti::detail {

void departure_tracker::on_notice(int from, const notice& text) {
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

void departure_tracker::review() {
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

/// If the rank has not gone, this subscribes to its departure.
bool departure_tracker::has_gone(int index) {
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
bool departure_tracker::all_have_gone() {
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

void departure_tracker::close(const fault& why) {
  for (auto* list : {&waits_, &abstentions_})
    while (!list->empty())
      take_front(*list).fail(why, {});
}

} // namespace tutti::detail
