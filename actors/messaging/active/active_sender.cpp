#include "actors/messaging/active/active_sender.hpp"

namespace tutti::detail {

namespace {

constexpr int actives_per_slice = 64;

} // namespace

bool active_sender::pump() {
  for (int i = 0; i < actives_per_slice; ++i) {
    if (unsent_.empty() || !writer_.open() || in_flight_ >= window_)
      return false;
    operation& op = unsent_.front();
    if (!frame_writer::taken(
            writer_.send(header_of(frame_kind::active, sent_ + 1, {}, op.address), op.data)))
      return false;
    op.id = ++sent_;
    in_flight_ += costs_.emplace_back(credit::eager_cost(op.data.size));
    op.at = operation_phase::awaiting_answer;
    unanswered_.push_back(take_front(unsent_));
  }
  return true;
}

void active_sender::reopen_window(std::uint64_t answered) {
  for (; !costs_.empty() && sent_ - costs_.size() < answered; costs_.pop_front())
    in_flight_ -= costs_.front();
}

void active_sender::on_done(std::uint64_t number) {
  reopen_window(number);
  while (!unanswered_.empty() && unanswered_.front().id <= number)
    flushes_.succeed(take_front(unanswered_));
}

void active_sender::on_refused(std::uint64_t number) {
  on_done(number - 1);
  reopen_window(number);
  if (unanswered_.empty() || unanswered_.front().id != number)
    return;
  operation& op = take_front(unanswered_);
  flushes_.fail(op, {errc::unknown_handler, "it has no handler " + std::to_string(op.address.tag)});
}

void active_sender::interrupt(operation& op, interruption why) {
  if (why == interruption::cancel && op.at == operation_phase::awaiting_answer)
    return;
  op.unlink();
  flushes_.fail(op, fault::of(why));
}

void active_sender::fail_all(const fault& why) {
  for (auto* list : {&unanswered_, &unsent_})
    while (!list->empty())
      flushes_.fail(take_front(*list), why);
}

} // namespace tutti::detail
