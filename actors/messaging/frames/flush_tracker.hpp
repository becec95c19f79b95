#pragma once

#include "actors/core/operation.hpp"
#include "actors/messaging/frames/frame_writer.hpp"

#include <deque>

namespace tutti::detail {

/// Counts an endpoint's sends from start to end, in flush groups. A flush closes the current group.
/// Once that group and all older ones are empty, the peer is asked to confirm that it has
/// everything.
class flush_tracker {
public:
  /// `eager_sent` counts the eager messages that the endpoint has sent.
  flush_tracker(frame_writer& writer, std::function<std::uint64_t()> eager_sent)
      : writer_(writer), eager_sent_(std::move(eager_sent)) {}

  void enter(operation& op) {
    op.flush_group = current_group_;
    ++in_current_group_;
  }

  // Every send that has entered ends through one of these three.

  void succeed(operation& op) {
    leave(op);
    op.succeed();
  }

  void fail(operation& op, const fault& why);

  /// Ends a send whose last frame the channel has taken, once the channel is done with its buffer.
  void end_when_sent(operation& op, send_status status) {
    if (status == send_status::done)
      return succeed(op);
    op.at = operation_phase::in_channel;
    op.id = writer_.current_channel()->posted();
    op.eager_so_far = eager_sent_();
    in_channel_.push_back(op);
  }

  void on_sent(std::uint64_t count);

  void start_flush(operation& flush);
  void on_flushed(std::uint64_t number);

  /// Interrupts a flush, or a send that is `in_channel`.
  void interrupt(operation& op, interruption why);

  /// Ends the sends that are `in_channel`, and gets their buffers back. The channel keeps its
  /// order, so those succeed that left no later than the first `eager_arrived` eager messages.
  void end_sends(const fault& why, std::optional<std::uint64_t> eager_arrived);

  /// Ends the flushes and the sends that are `in_channel`. They succeed if `flushed`, which says
  /// that the peer has everything.
  void end_all(const fault& why, bool flushed);

  /// Visits the flushes, and the sends that are `in_channel`.
  void for_each(function_ref<void(operation&)> visit);

  bool empty() const { return in_current_group_ == 0 && closed_.empty() && asked_.empty(); }

  /// Whether a send has failed for another reason than its own cancel or deadline.
  bool lost_any() const { return lost_any_; }

private:
  struct closed_group {
    std::uint32_t number;
    std::size_t members;
    /// Null if the flush has ended early.
    operation* flush;
  };

  using group_place = std::deque<closed_group>::iterator;

  void leave(operation& op) {
    if (op.flush_group == current_group_)
      --in_current_group_;
    else
      leave_closed_group(op);
  }

  group_place group_of(const operation& op);
  void drop_if_needless(const group_place& group);
  void leave_closed_group(operation& op);
  void ask_for_finished_groups();

  frame_writer& writer_;
  std::function<std::uint64_t()> eager_sent_;
  std::size_t in_current_group_ = 0;
  std::uint32_t current_group_ = 0;
  std::deque<closed_group> closed_;
  linked_list<operation> asked_;
  linked_list<operation> in_channel_;
  std::uint64_t flushes_asked_ = 0;
  bool lost_any_ = false;
};

} // namespace tutti::detail
