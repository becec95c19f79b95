#pragma once

#include "actors/messaging/frames/flush_tracker.hpp"

#include <boost/container/deque.hpp>

namespace tutti::detail {

/// Sends the active messages to one peer. Each ends when the peer has said whether it has the
/// handler. Only a window of them may be unanswered, so a peer whose handlers are behind can slow
/// the sender down.
class active_sender {
public:
  active_sender(frame_writer& writer, flush_tracker& flushes, std::uint64_t window)
      : writer_(writer), flushes_(flushes), window_(window) {}

  void start(operation& op) { unsent_.push_back(op); }

  bool idle() const { return unsent_.empty(); }

  /// Sends a few, and returns whether more could follow at once.
  bool pump() {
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

  void on_done(std::uint64_t number) {
    reopen_window(number);
    while (!unanswered_.empty() && unanswered_.front().id <= number)
      flushes_.succeed(take_front(unanswered_));
  }

  void on_refused(std::uint64_t number) {
    on_done(number - 1);
    reopen_window(number);
    if (unanswered_.empty() || unanswered_.front().id != number)
      return;
    operation& op = take_front(unanswered_);
    flushes_.fail(op,
                  {errc::unknown_handler, "it has no handler " + std::to_string(op.address.tag)});
  }

  void interrupt(operation& op, interruption why) {
    if (why == interruption::cancel && op.at == operation_phase::awaiting_answer)
      return;
    op.unlink();
    flushes_.fail(op, fault::of(why));
  }

  void fail_all(const fault& why) {
    for (auto* list : {&unanswered_, &unsent_})
      while (!list->empty())
        flushes_.fail(take_front(*list), why);
  }

  void for_each(function_ref<void(operation&)> visit) {
    for (auto* list : {&unanswered_, &unsent_})
      for (operation& op : *list)
        visit(op);
  }

  std::uint64_t sent() const { return sent_; }

private:
  static constexpr int actives_per_slice = 64;

  void reopen_window(std::uint64_t answered) {
    for (; !costs_.empty() && sent_ - costs_.size() < answered; costs_.pop_front())
      in_flight_ -= costs_.front();
  }

  frame_writer& writer_;
  flush_tracker& flushes_;
  std::uint64_t window_;
  /// How much of the window each unanswered message takes, even if its deadline has passed.
  /// `in_flight_` is their sum.
  boost::container::deque<std::uint32_t> costs_;
  std::uint64_t in_flight_ = 0;
  linked_list<operation> unsent_;
  linked_list<operation> unanswered_;
  std::uint64_t sent_ = 0;
};

} // namespace tutti::detail
