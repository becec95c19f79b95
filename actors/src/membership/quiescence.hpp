#pragma once

#include "frame.hpp"
#include "operation.hpp"

namespace tutti::detail {

class endpoint;
class heartbeats;
class membership;

/// Takes a node off the network and back. It first makes sure that a process that stays awake has
/// the news, since those that go quiet at the same time cannot pass it on.
class quiescence {
public:
  /// A quiesce, or without `leave` a resume.
  struct call final : operation {
    call(node_core& home, std::optional<duration> asked);
    std::string describe() const override { return leave ? "quiesce" : "resume"; }

    std::optional<duration> leave;
  };

  quiescence(node_core& node, membership& owner, heartbeats& pulse)
      : node_(node), owner_(owner), pulse_(pulse) {}

  /// Whether the node has stopped listening and dialling.
  bool closed() const { return phase_ >= phase::parting; }

  void start(call& op);

  /// The node is stopping, and needs its lines for that.
  void close();

  void on_connected(endpoint& line) const;
  void on_frame(process_id peer, const frame_header& header);

  /// Follows every event that may have ended a phase.
  void advance();

private:
  enum class phase : std::uint8_t { awake, handing_over, parting, asleep };

  void turn(duration leave);
  void wake(const fault& for_waiters);
  void part();
  void finish();
  bool somebody_may_answer() const;

  node_core& node_;
  membership& owner_;
  heartbeats& pulse_;
  phase phase_ = phase::awake;
  bool stopping_ = false;
  duration leave_{};
  std::uint32_t turns_ = 0;
  linked_list<posted_entry> waiters_;
  chore closing_{[this] { finish(); }};
};

} // namespace tutti::detail
