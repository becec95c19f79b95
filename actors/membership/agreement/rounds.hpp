#pragma once

#include "actors/membership/agreement/actor_timer.hpp"
#include "actors/membership/agreement/overlay.hpp"
#include "actors/membership/agreement/round_messages.hpp"
#include "actors/membership/failure_detection/timing.hpp"

#include <list>

namespace tutti::detail {

/// Carries rounds over the overlay, by the echo algorithm: a member passes a proposal to all its
/// neighbours, and merges their replies into one for the neighbour that it first had it from. A
/// grant comes down the same way. Nobody waits long for a neighbour, and late replies follow.
///
/// Directory updates go over the same channels, and are passed on at once. So a member knows all
/// that the leader knew before it gets a proposal, and the leader all that a member knew before it
/// gets that member's reply.
class rounds {
public:
  struct participant {
    virtual ~participant() = default;

    /// Whether to take part in another leader's round.
    virtual bool follows(const proposal& message) = 0;

    /// This member's own reply.
    virtual reply vote(const proposal& message) = 0;

    /// Takes the replies to a round that this member leads.
    virtual void on_replies(const reply& merged) = 0;

    virtual void on_grant(const proposal& message, const grant::findings& found,
                          time_point lease_end) = 0;
  };

  rounds(actor_timer::mailbox& owner, poller& loop, process_id self, overlay& neighbours,
         participant& user)
      : loop_(loop), self_(self), neighbours_(neighbours), user_(user),
        reply_timer_(owner, loop, [this] { flush_all(); }) {}

  // As the leader.
  void lead(proposal message) { take_part(std::move(message), stranger); }
  void conclude(round_id id, const grant::findings& found, time_point lease_end);

  /// Returns false if the frame makes no sense.
  bool on_frame(process_id from, frame_kind kind, std::span<const std::byte> payload);

  /// Lets a new neighbour in on the round that is under way.
  void catch_up(process_id neighbour);

  void clear();

private:
  static constexpr std::size_t most_open_rounds = 64;

  /// A neighbour that has this round from us.
  struct child {
    process_id id;
    time_point replied;
  };

  struct round {
    proposal proposed;
    /// The neighbour that the proposal came from, or `stranger` at the leader.
    process_id upstream;
    time_point began;
    std::vector<process_id> offered;
    std::vector<process_id> awaited;
    std::vector<child> children;
    /// What has yet to go upstream, from those who dissent and those who consent.
    std::array<reply, 2> unsent;
    std::optional<time_point> replied;
    std::optional<grant::findings> found;
    time_point lease_end;

    timing times() const { return {duration{proposed.beat_ns}}; }
  };

  round* find(round_id id);
  void on_proposal(process_id from, proposal message);
  void on_reply(process_id from, const reply& message);
  void on_grant(process_id from, const grant& message);
  void take_part(proposal message, process_id upstream);
  void offer(round& open, process_id neighbour, const std::string& bytes);
  void flush(round& open);
  void flush_all();
  void pass_down(round& open, const grant::findings& found, time_point lease_end);
  void send_grant(const round& open, const child& to) const;

  poller& loop_;
  process_id self_;
  overlay& neighbours_;
  participant& user_;
  /// Oldest first.
  std::list<round> open_;
  actor_timer reply_timer_;
};

} // namespace tutti::detail
