#pragma once

#include "collectives/engine/stage_actor.hpp"
#include "collectives/providers/offload/session.hpp"

namespace tutti::detail {

/// Has a library run fragments among the leaders of the hosts, one at a time in each lane. They are
/// copied in and out, so a call can end at once although the library cannot drop it.
class offload_stage final : public stage_actor<offload_stage>, source {
  struct lane_state;

public:
  /// The library has finished the signature check or the data, or has failed.
  struct completed {
    lane_state& lane;
    bool check;
    std::optional<std::string> failure;
  };

  enum counter : std::uint8_t { library_calls };
  static constexpr std::array counter_names{"library_calls"};

  offload_stage(const char* name, call_runner& runner, std::shared_ptr<offload_session> session,
                team leaders);

  /// Takes over the session's group.
  void open();

  /// Gives the group back to the session. Call it before the stage is removed.
  void close();

  void run() override { drain<completed, arrived>(); }
  void list_awaited(wait_list& out) const;

  using stage_actor::handle;
  void handle(arrived& message);
  void handle(completed& message);
  void handle(resume& message);
  void handle(abandoned& message);

private:
  /// How far the first fragment of a lane has come.
  struct attempt {
    offload_group::request* check = nullptr;
    offload_group::request* data = nullptr;
    bool all_agree = false;
    bool data_done = false;
    /// Whether rank 0's result is being broadcast, so that all ranks get the same bits.
    bool equalising = false;
    /// Why the fragment will never end. It is reported only if no truer cause comes to light soon.
    std::optional<collective_failure> stuck;
    std::optional<process_id> differing_peer;
    std::optional<time_point> in_doubt_since;
  };

  struct lane_state {
    int number;
    linked_list<fragment> fragments;
    attempt first;
    std::uint64_t next_turn = 0;
    /// Whether the library has the first fragment.
    bool is_busy = false;
  };

  bool poll() override;
  bool arm() override { return true; }
  bool look_at(lane_state& lane, offload_group::request*& posted, bool check);

  void begin_if_due(lane_state& lane);
  void post_call(lane_state& lane, offload_call call, bool check);
  void on_signatures_checked(lane_state& lane);
  void finish(lane_state& lane);
  void check_for_failures(time_point now);
  void schedule_tick(time_point now);
  std::span<std::byte> data_of(const lane_state& lane) const;

  /// A leader that has died, or else one that has left.
  std::optional<collective_failure> find_loss() const;

  std::shared_ptr<offload_session> session_;
  team leaders_;
  /// Null except between `open` and `close`.
  offload_group* group_ = nullptr;
  std::array<lane_state, lane_count> lanes_{lane_state{0}, lane_state{1}};
  /// The ranks that the stage claims to wait for, since the library does not tell.
  std::vector<process_id> neighbours_;
  time_point last_event_;
  time_point last_look_;
  timer tick_{[this] { post<resume>(); }};
};

} // namespace tutti::detail
