#pragma once

#include "actors/windows/access.hpp"

#include <deque>

namespace tutti::detail {

/// Sends the accesses of one remote window as frames, for the window's actor to serve. That actor
/// serves them in order, so each answer confirms all that was sent before the frame that it
/// answers.
class framed_accesses {
public:
  framed_accesses(window_link link, window_side_id window, window_side_id origin)
      : link_(link), window_(window), origin_(origin) {}

  /// Whether there is credit for another frame. If not, an answer is on its way.
  bool has_credit() const { return unanswered_ + 3 * window_link::longest_body <= window_credit; }

  /// Sends one frame of `op`, from `position` on, and returns the next position. An answered access
  /// is ended here, by its last answer.
  std::uint64_t send_part(operation& op, const access_plan& plan, std::uint64_t position);

  void notify(const notice_body& notice);

  /// Asks for an answer to all that was sent, if none is due. That ends `op` unless it is null.
  void confirm(operation* op = nullptr);

  /// Whether all that was sent has been served.
  bool idle() const { return unanswered_ == 0; }
  bool has_atomics() const { return atomics_ > 0; }

  /// Returns false if the answer is not the one that is due.
  bool on_answer(byte_view body);

  /// From now on answers to `op` are dropped.
  void disown(const operation& op);

  /// Ends every operation that waits for an answer.
  void fail_all(const fault& why);

  /// Visits each operation that an answer is due for, once.
  void for_each(function_ref<void(const operation&)> visit) const {
    const operation* last = nullptr;
    for (const due_answer& each : due_)
      if (each.op != nullptr && std::exchange(last, each.op) != each.op)
        visit(*each.op);
  }

  std::uint64_t bytes() const { return bytes_; }

private:
  struct due_answer {
    /// Null if nothing waits for it.
    operation* op;
    std::uint64_t position;
    std::uint64_t length;
    /// The credit, and the number of atomic frames, that this answer confirms.
    std::uint64_t cost;
    std::uint64_t atomics;
  };

  void send(window_step step, byte_view body, std::uint32_t detail = 0);
  void expect(operation* op, std::uint64_t position, std::uint64_t length);
  void confirm_if_much();

  window_link link_;
  window_side_id window_;
  window_side_id origin_;
  std::deque<due_answer> due_;
  // `unanswered_` and `atomics_` count all that is unconfirmed; `unasked` is the part of that for
  // which no answer has been asked.
  std::uint64_t unanswered_ = 0;
  std::uint64_t unasked_ = 0;
  std::uint64_t atomics_ = 0;
  std::uint64_t unasked_atomics_ = 0;
  std::uint64_t bytes_ = 0;
};

} // namespace tutti::detail
