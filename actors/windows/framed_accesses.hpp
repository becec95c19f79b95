#pragma once

#include "actors/windows/access.hpp"
#include "actors/windows/atomic_kernel.hpp"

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
  bool has_credit() const { return !paused_; }

  /// Sends one frame of `op`, from `position` on, and returns the next position. An answered access
  /// is ended here, by its last answer.
  std::uint64_t send_part(operation& op, const access_plan& plan, std::uint64_t position) {
    const std::size_t sent_per_byte = plan.atomic()     ? atomic_kernel::operands_per_byte(plan.how)
                                      : plan.answered() ? 0
                                                        : 1;
    std::array<std::byte, window_link::longest_body> body;
    std::size_t filled = 0;
    std::size_t taken = 0;
    plan.for_each_run(position, plan.size - position, [&](std::uint64_t offset, std::uint64_t run) {
      if (filled + sizeof(byte_range) > body.size())
        return false;
      auto room = body.size() - taken;
      if (sent_per_byte > 0)
        room = std::min(room, (body.size() - filled - sizeof(byte_range)) / sent_per_byte);
      const byte_range piece{offset, std::min(run, room - room % plan.how.element_size)};
      if (piece.length == 0)
        return false;
      std::memcpy(body.data() + filled, &piece, sizeof piece);
      filled += sizeof piece;
      plan.outgoing.read((position + taken) * sent_per_byte,
                         {body.data() + filled, piece.length * sent_per_byte});
      filled += piece.length * sent_per_byte;
      taken += piece.length;
      return piece.length == run;
    });
    send(plan.step, {body.data(), filled}, plan.atomic() ? detail_of(plan.how) : 0);
    bytes_ += taken;
    atomics_ += plan.atomic() ? 1 : 0;
    unasked_atomics_ += plan.atomic() ? 1 : 0;
    if (plan.answered())
      expect(&op, position, taken);
    confirm_if_much();
    return position + taken;
  }

  void notify(const notice_body& notice) {
    send(window_step::notify, bytes_of(notice));
    confirm_if_much();
  }

  /// Asks for an answer to all that was sent, if none is due. That ends `op` unless it is null.
  void confirm(operation* op = nullptr) {
    if (unasked_ == 0 && op == nullptr)
      return;
    send(window_step::sync, {});
    expect(op, 0, 0);
  }

  /// Whether all that was sent has been served.
  bool idle() const { return unanswered_ == 0; }
  bool has_atomics() const { return atomics_ > 0; }

  /// Returns false if the answer is not the one that is due.
  bool on_answer(byte_view body) {
    if (due_.empty() || body.size() != due_.front().length)
      return false;
    const due_answer answered = due_.front();
    due_.pop_front();
    unanswered_ -= answered.cost;
    paused_ &= unanswered_ > window_credit / 2;
    atomics_ -= answered.atomics;
    if (answered.op == nullptr)
      return true;
    const auto plan = access_plan::of(*answered.op);
    plan.incoming.write(answered.position, body);
    if (!plan.answered() || answered.position + answered.length == plan.size)
      answered.op->succeed();
    return true;
  }

  /// From now on answers to `op` are dropped.
  void disown(const operation& op) {
    for (due_answer& each : due_)
      if (each.op == &op)
        each.op = nullptr;
  }

  /// Ends every operation that waits for an answer.
  void fail_all(const fault& why) {
    for_each([&](operation& op) { op.fail(why); });
    due_.clear();
    unanswered_ = unasked_ = atomics_ = unasked_atomics_ = 0;
    paused_ = false;
  }

  /// Visits each operation that an answer is due for, once: its answers follow each other.
  void for_each(function_ref<void(operation&)> visit) const {
    const operation* last = nullptr;
    for (const due_answer& each : due_)
      if (each.op != nullptr && std::exchange(last, each.op) != each.op)
        visit(*each.op);
  }

  std::uint64_t bytes() const { return bytes_; }

private:
  // About what an endpoint needs to keep a frame, besides its body.
  static constexpr std::uint64_t cost_of_a_frame = 192;

  struct due_answer {
    /// Null if nothing waits for it.
    operation* op;
    std::uint64_t position;
    std::uint64_t length;
    /// The credit, and the number of atomic frames, that this answer confirms.
    std::uint64_t cost;
    std::uint64_t atomics;
  };

  void spend(std::uint64_t credit) {
    unanswered_ += credit;
    paused_ |= unanswered_ + 3 * window_link::longest_body > window_credit;
  }

  void send(window_step step, byte_view body, std::uint32_t detail = 0) {
    link_.send({step, window_, origin_, detail}, body);
    spend(body.size() + cost_of_a_frame);
    unasked_ += body.size() + cost_of_a_frame;
  }

  void expect(operation* op, std::uint64_t position, std::uint64_t length) {
    spend(length);
    due_.push_back({op, position, length, std::exchange(unasked_, 0) + length,
                    std::exchange(unasked_atomics_, 0)});
  }

  void confirm_if_much() {
    if (unasked_ >= window_credit / 4)
      confirm();
  }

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
  /// From when the credit runs out until half of it is back, so that frames leave in bursts and
  /// share system calls.
  bool paused_ = false;
  std::uint64_t bytes_ = 0;
};

} // namespace tutti::detail
