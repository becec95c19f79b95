#pragma once

#include "actors/messaging/frames/flush_tracker.hpp"

#include <boost/container/deque.hpp>

namespace tutti::detail {

/// Sends the active messages to one peer. Each ends when the peer has said whether it has the
/// handler. Only a window of them may be unanswered, so a peer whose handlers are behind can slow
/// the sender down.
class active_sender {
public:
  active_sender(frame_writer& writer, flush_tracker& flushes, std::uint64_t window = 256 << 10)
      : writer_(writer), flushes_(flushes), window_(window) {}

  void start(operation& op) { unsent_.push_back(op); }

  bool idle() const { return unsent_.empty(); }

  /// Sends a few, and returns whether more could follow at once.
  bool pump();

  void on_done(std::uint64_t number);
  void on_refused(std::uint64_t number);

  void interrupt(operation& op, interruption why);
  void fail_all(const fault& why);

  void for_each(function_ref<void(operation&)> visit) {
    for (auto* list : {&unanswered_, &unsent_})
      for (operation& op : *list)
        visit(op);
  }

  std::uint64_t sent() const { return sent_; }

private:
  void reopen_window(std::uint64_t answered);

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
