#pragma once

#include "actors/core/operation.hpp"
#include "actors/messaging/frames/frame_writer.hpp"

namespace tutti::detail {

/// The calls of `tutti::recall` that wait for one peer. Each asks the peer's pool to drop an eager
/// message, and the pool answers in the order that it was asked.
class recall_queue {
public:
  explicit recall_queue(frame_writer& writer) : writer_(writer) {}

  /// `op` has the envelope and the word of the message, and holds the `bool` that it yields.
  void start(operation& op) {
    op.at = operation_phase::awaiting_answer;
    asked_.push_back(op);
    writer_.send_control(header_of(frame_kind::withdraw, eager_id, traffic::user, op.address),
                         bytes_of(op.word));
  }

  void on_answer(bool dropped) {
    if (asked_.empty())
      return;
    operation& op = take_front(asked_);
    static_cast<holder_of<bool>&>(*op.owner).value = dropped;
    op.succeed();
  }

  void fail_all(const fault& why) {
    while (!asked_.empty())
      take_front(asked_).fail(why);
  }

  linked_list<operation>& pending() { return asked_; }

private:
  frame_writer& writer_;
  linked_list<operation> asked_;
};

} // namespace tutti::detail
