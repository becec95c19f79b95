#pragma once

#include "poller.hpp"
#include "shm/peer_memory.hpp"
#include "shm/segment.hpp"

namespace tutti::detail::shm {

class connection;

/// The channels of one transport that need its time.
struct roster {
  poller& owner;
  bool single_copy;
  /// Those that are polled. The others have asked for their doorbell to be rung.
  std::vector<connection*> active;
  /// Those that may have to ring the peer's doorbell.
  std::vector<connection*> dirty;
};

/// A ring each way. The Unix socket that passed them serves as the doorbell, and its closing
/// tells of the peer's death.
class connection final : public channel {
public:
  /// The dialer brings the segment. The acceptor passes null, and takes it from the socket.
  connection(roster& all, unique_fd socket, mapped_segment shared);
  ~connection() override;

  send_status send_short(const frame_header& header, byte_view payload) override;
  send_status send_packed(const frame_header& header, std::size_t size, packer pack) override;
  direct_path* direct() override { return memory_ ? &*memory_ : nullptr; }

  bool poll() { return has_work() && work(); }

  /// Both halves of the flush of a dirty channel. A fence must stand between them.
  void return_credit();
  void ring_if_asked();

  /// Both halves of going to sleep. A fence must stand between them.
  void ask_for_doorbell();
  bool has_work() const {
    return state_ != state::closed && (reader_.has_frame() || state_ == state::hung_up ||
                                       reader_.owes_credit() || (blocked_ && writer_.has_news()));
  }

  void decline_doorbell();

  /// Stops being polled if nothing came since the last call. The caller updates the roster.
  bool doze_if_quiet();

private:
  enum class state : std::uint8_t { open, hung_up, closed };

  template <class Fill>
  send_status send(const frame_header& header, std::size_t size, const Fill& fill);
  void attach(mapped_segment shared, std::size_t side);
  void on_socket();
  bool work();
  void close(std::string cause);
  void activate();
  void mark_dirty();

  roster& roster_;
  ring_reader reader_;
  ring_writer writer_;
  state state_ = state::open;
  bool blocked_ = false;
  bool active_ = false;
  bool dirty_ = false;
  bool quiet_ = false;
  /// What has happened since the last flush that the peer may want to be woken for.
  std::uint32_t news_ = 0;
  segment::side* ours_ = nullptr;
  segment::side* theirs_ = nullptr;
  watch socket_;
  mapped_segment segment_;
  std::optional<peer_memory> memory_;
};

} // namespace tutti::detail::shm
