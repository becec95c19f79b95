#pragma once

#include "collectives/engine/stage_actor.hpp"
#include "collectives/providers/offload/session.hpp"

namespace tutti::detail {

/// Has a library run fragments, one at a time in each lane. They are copied in and out, so a call
/// can end at once although the library cannot drop it.
class offload_stage final : public stage_actor<offload_stage>, source {
  struct track;

public:
  /// The library has finished the roll call or the data, or has failed.
  struct completed {
    track& lane;
    bool roll_call;
    std::optional<std::string> failure;
  };

  offload_stage(const char* name, communicator_actor& home,
                std::shared_ptr<offload_session> session);

  /// Takes over the session's group.
  void open();

  /// Gives it back. Call it before the stage is removed.
  void close();

  void run() override { drain<completed, arrived>(); }
  void list_awaited(const fragment& work, std::vector<process_id>& awaited) const override;

  using stage_actor::handle;
  void handle(arrived& message);
  void handle(completed& message);
  void handle(resume& message);
  void handle(abandoned& message);

private:
  /// How far the first fragment of a lane has come.
  struct attempt {
    offload_group::request* roll_call = nullptr;
    offload_group::request* data = nullptr;
    bool all_agree = false;
    bool data_done = false;
    /// Whether rank 0's floats are being copied to all.
    bool evening_out = false;
    /// Why it will never end. The true cause usually comes to light in a while.
    std::optional<breakdown> stuck;
    std::optional<process_id> dissenter;
    std::optional<time_point> in_doubt_since;
  };

  struct track {
    int team;
    linked_list<fragment> fragments;
    attempt first;
  };

  bool poll() override;
  bool arm() override { return true; }
  bool look_at(track& lane, offload_group::request*& posted, bool roll_call);

  void begin(track& lane);
  void post_call(track& lane, offload_call call, bool roll_call);
  void hear_roll_call(track& lane);
  void finish(track& lane);
  void look_for_trouble(time_point now);
  void schedule_tick(time_point now);
  std::span<std::byte> data_of(const track& lane) const;

  /// A rank that has died, or else one that has left.
  std::optional<breakdown> find_loss() const;
  std::optional<breakdown> loss_at(process_id peer) const;
  void report(state_report& out) const override;

  std::shared_ptr<offload_session> session_;
  /// Null unless the poller has it.
  offload_group* group_ = nullptr;
  std::array<track, lane_count> tracks_{track{0}, track{1}};
  /// Those that it says it waits for, as the library does not tell.
  std::vector<process_id> neighbours_;
  time_point last_event_;
  time_point last_look_;
  timer tick_{[this] { post<resume>(); }};
  std::uint64_t posted_ = 0;
};

} // namespace tutti::detail
