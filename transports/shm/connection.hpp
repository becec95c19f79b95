#pragma once

#include "runtime/progress/poller.hpp"
#include "transports/shm/peer_memory.hpp"
#include "transports/shm/ready_set.hpp"
#include "transports/shm/reply_slot.hpp"
#include "transports/shm/ring_pages.hpp"
#include "transports/shm/segment.hpp"

namespace tutti::detail::shm {

class connection;

/// What the shm transport shares with its channels.
struct transport_state {
  poller& owner;
  source& transport;
  bool single_copy;
  /// Whether a thread steps the poller even if the application makes no further call.
  bool always_steps_again;
  /// The channels that are polled. The others have asked for their doorbell to be rung.
  std::vector<connection*> active;
  /// The attached channels by their numbers, with null for a number that is free.
  std::vector<connection*> all;
  /// Made when a channel first stops being polled, so a process with few peers has none.
  std::shared_ptr<ready_set> ready;
  unique_fd ready_file;
};

/// A channel over shared memory, with a ring each way. The Unix socket that passed the memory is
/// the doorbell that wakes a sleeping peer, and its closing tells of the peer's death.
class connection final : public channel, flushable {
public:
  /// The dialer brings the segment. The acceptor passes null, and takes it from the socket.
  connection(transport_state& common, unique_fd socket, mapped_segment shared);
  ~connection() override;

  send_status send_short(const frame_header& header, byte_view payload) override;
  send_status send_packed(const frame_header& header, std::size_t size, packer pack) override;
  direct_path* direct() override { return memory_ ? &*memory_ : nullptr; }

  close_reason why_closed() const override { return why_closed_; }
  void abort() override;
  void list_working_set(working_set& out) const override;

  bool poll() {
    if (in_burst_)
      end_burst();
    return has_work() && work();
  }

  /// To go to sleep, call these two in turn, with a fence between them if the first returns true.
  bool ask_for_doorbell();
  bool has_work() const {
    return state_ != state::closed && (has_frame() || state_ == state::hung_up ||
                                       reader_.owes_credit() || (blocked_ && writer_.has_news()));
  }

  void decline_doorbell();

  /// Returns true if nothing came since the last call. The caller then takes it off `active`.
  bool deactivate_if_quiet();
  /// Returns whether it was not being polled yet.
  bool activate();

  /// Passes our `ready_set` to a peer that lacks it. Returns whether it tried.
  bool share_ready_set();

  /// Frees the pages of the outgoing ring, if nothing was written there since the last call.
  void release_idle_memory();

private:
  enum class state : std::uint8_t { unattached, open, hung_up, closed };

  bool has_frame() const { return reply_slot_.has_frame(reader_.taken()) || reader_.has_frame(); }
  bool replies_in_slot() const { return writer_.has_turn() && reply_slot_.is_free(); }
  bool replies_in_ring() const { return writer_.has_turn() && !reply_slot_.is_free(); }
  bool read_frames();
  send_status send_bulk(const frame_header& header, byte_view payload);
  send_status end_bulk_write(std::size_t size);
  send_status notify_peer();
  void end_burst();
  void wake_peer_for(std::uint32_t events);
  void ring_if_wanted(std::uint32_t events);
  void ring_doorbell();
  void attach(mapped_segment shared, std::size_t side);
  void on_socket();
  bool work();
  void close(const char* cause, close_reason why);
  void flush(bool) override;
  send_status refuse();

  transport_state& common_;
  ring_reader reader_;
  ring_writer writer_;
  reply_slot reply_slot_;
  state state_ = state::unattached;
  close_reason why_closed_ = close_reason::peer_gone;
  bool blocked_ = false;
  bool active_ = false;
  bool quiet_ = false;
  /// Whether frames were written since the last poll.
  bool in_burst_ = false;
  bool has_shared_ready_set_ = false;
  /// Null until the peer has passed it. Until then, the doorbell is rung even if it is awake.
  std::shared_ptr<ready_set> their_ready_set_;
  segment::side* ours_ = nullptr;
  segment::side* theirs_ = nullptr;
  watch socket_;
  mapped_segment segment_;
  ring_pages pages_;
  std::optional<peer_memory> memory_;
};

} // namespace tutti::detail::shm
