#pragma once

#include "actors/windows/access.hpp"

#include <list>

namespace tutti::detail {

/// The large puts and gets of one remote window that neither mapped memory nor the endpoint can
/// carry. The window's actor receives or sends their data as a message, which goes from buffer to
/// buffer. Frames would be copied on both sides.
class large_accesses {
public:
  /// Below this, the round trip of a rendezvous takes longer than the copies.
  static constexpr std::uint64_t least_size = 256 << 10;

  /// Gets each access once its buffer is free, with the cause if it has failed.
  using ending = std::function<void(operation&, const std::optional<fault>&)>;

  large_accesses(window_parts parts, window_link link, window_side_id window, window_side_id origin,
                 observer& watcher, ending on_end)
      : parts_(parts), link_(link), window_(window), origin_(origin), watcher_(watcher),
        on_end_(std::move(on_end)) {}

  static bool suits(const access_plan& plan) {
    return plan.size >= least_size && !plan.atomic() && plan.shape == nullptr;
  }

  bool has_room() const { return transfers_.size() < messages_at_once; }

  /// Whether none can touch the window any more.
  bool idle() const { return transfers_.empty(); }

  void start(operation& access, const access_plan& plan);

  /// For what `watcher` has heard.
  void on_message_ended(const operation& message);

  /// Returns false if no such answer is due.
  bool on_outcome(const message_outcome& told);

  /// Ends `access` soon, if it is one of these. A put cannot be cancelled.
  void interrupt(const operation& access, interruption why);

  /// Ends them all soon, and expects no more answers.
  void fail_all(const fault& why);

  void for_each(function_ref<void(const operation&)> visit) const;

  std::uint64_t bytes() const { return bytes_; }

private:
  struct transfer {
    /// Each is null once it has ended.
    operation* access;
    operation* message;
    std::uint64_t tag;
    bool writes;
    bool answered = false;
    std::optional<fault> failure;
  };
  using iterator = std::list<transfer>::iterator;

  void give_up(transfer& begun, const fault& why);
  void settle(iterator changed);

  window_parts parts_;
  window_link link_;
  window_side_id window_;
  window_side_id origin_;
  observer& watcher_;
  ending on_end_;
  std::list<transfer> transfers_;
  std::uint64_t bytes_ = 0;
};

} // namespace tutti::detail
