#pragma once

#include "abandonment.hpp"
#include "collective.hpp"
#include "pinned_actor.hpp"
#include "schedule_runner.hpp"

#include <list>

namespace tutti::detail {

/// Runs a communicator's collectives in the order of their calls. A large one goes in segments, so
/// that the memory it needs does not grow with its size.
class communicator_actor final : public pinned<communicator_actor>, observer {
public:
  /// A message of the running schedule, or the receive for a notice, has ended.
  struct message_ended {
    operation& op;
  };
  /// Work that was put off to the next step.
  struct resume {};

  communicator_actor(node_core& node, context_id context);

  context_id context() const { return context_; }

  void run() override;

  void handle(start& message);
  void handle(interrupted& message);
  void handle(stop& message);
  void handle(message_ended& message);
  void handle(resume& message);

private:
  struct cached_schedule {
    problem given;
    schedule plan;
  };

  void on_ended(operation& op) override { post<message_ended>(op); }
  void report(state_report& out) const override;

  collective& current() { return static_cast<collective&>(calls_.front()); }
  void advance();
  void start_segment();
  void finish_segment();
  const schedule& schedule_for(const problem& given);
  breakdown diagnose(const operation& message);
  void abandon(breakdown news);
  void fail_calls();

  node_core& node_;
  context_id context_;
  linked_list<operation> calls_;
  schedule_runner runner_;
  abandonment notices_;
  /// The most recently used first.
  std::list<cached_schedule> schedules_;
  /// A segment of an allreduce with a layout, packed.
  std::vector<std::byte> staging_;

  bool running_ = false;
  bool staged_ = false;
  bool stopped_ = false;
  std::uint64_t segment_start_ = 0;
  std::uint64_t segment_size_ = 0;
  /// Counts segments. It is the tag of their messages.
  std::uint64_t sequence_ = 0;

  /// What we take for the cause, until the notices that came with it have been heard.
  std::optional<breakdown> suspicion_;
  std::optional<breakdown> broken_;
  chore next_step_{[this] { post<resume>(); }};

  std::uint64_t completed_ = 0;
  std::uint64_t schedules_built_ = 0;
};

} // namespace tutti::detail
