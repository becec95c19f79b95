#include "collectives/recovery/absences.hpp"

#include "collectives/communicator/communicator_actor.hpp"
#include "collectives/communicator/communicator_manager.hpp"

namespace tutti::detail {

void absences::on_notice(int from, const notice& text) {
  if (std::holds_alternative<notice::subscription>(text.text)) {
    if (askers_.insert(from).second && told_abstaining_)
      home_.mail().send(from, notice::abstention{true});
  } else if (const auto* word = std::get_if<notice::abstention>(&text.text)) {
    if (word->holds)
      abstainers_.insert(from);
    else if (abstainers_.erase(from) != 0)
      remaining_.reset();
    review();
  }
}

void absences::review() {
  if (std::exchange(told_abstaining_, abstaining()) != abstaining())
    for (const int each : askers_)
      home_.mail().send(each, notice::abstention{abstaining()});
  for (auto next = waits_.begin(); next != waits_.end();) {
    operation& op = *next++;
    if (op.word == every_peer ? all_have_gone() : has_gone(static_cast<int>(op.word))) {
      op.unlink();
      op.succeed();
    }
  }
}

/// If it has not, that rank is asked to say when it does.
bool absences::has_gone(int index) {
  if (index == home_.ranks().self)
    return false;
  const process_id peer = home_.ranks().members[index].place;
  if (abstainers_.contains(index) || home_.mail().loss(peer) != nullptr)
    return true;
  if (asked_.insert(index).second) {
    home_.mail().watch(peer);
    home_.mail().send(index, notice::subscription{});
  }
  return false;
}

// Asking takes a connection. So ranks are asked one at a time, first those that have one.
bool absences::all_have_gone() {
  const rank_table& ranks = home_.ranks();
  if (!remaining_) {
    remaining_.emplace();
    for (int i = ranks.remote_size() == 0 ? 0 : ranks.size; i < ranks.everybody(); ++i)
      if (i != ranks.self)
        remaining_->push_back(i);
    std::ranges::partition(*remaining_, [&](int each) {
      return home_.endpoints().find(ranks.members[each].place) == nullptr;
    });
  }
  while (!remaining_->empty() && has_gone(remaining_->back()))
    remaining_->pop_back();
  return remaining_->empty() && ranks.everybody() > 1;
}

void absences::close(const fault& why) {
  for (auto* list : {&waits_, &abstentions_})
    while (!list->empty())
      take_front(*list).fail(why, {});
}

} // namespace tutti::detail
