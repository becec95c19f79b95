#pragma once

#include "runtime/base/clock.hpp"
#include "transports/sockets/stream_record.hpp"
#include "transports/sockets/tcp_socket.hpp"

#include <optional>

namespace tutti::detail::tcp {

/// Notices a sender that waits for each small send before it makes the next. Its frames cannot
/// share a system call, but they can share a packet, which is most of the cost. So during such a
/// *run*, Nagle's algorithm is on.
///
/// The kernel then holds frames back until the last packet is acknowledged. A `run_acknowledger`
/// sees to that soon, and the run ends as soon as the sender waits for anything but a write. That
/// may be one to another peer, as in a scan.
class send_run {
public:
  explicit send_run(int socket) : socket_(socket) {}

  bool is_on() const { return length_ >= least_length; }

  record::type type_of_frames() const {
    return is_on() ? record::type::frame_of_run : record::type::frame;
  }

  /// Comes after each write, which `follows` the one before if the sender has not waited since.
  void note_write(bool follows, std::size_t bytes) {
    // Two such writes fit the largest packet.
    constexpr std::size_t most_bytes = 31 << 10;
    if (!follows || bytes > most_bytes)
      return end();
    // By then a frame that asks for an acknowledgement has left.
    if (++length_ == least_length + 1)
      set_nagle(socket_, true);
  }

  /// Sends what the kernel holds.
  void end() {
    if (std::exchange(length_, 0) > least_length)
      set_nagle(socket_, false);
  }

private:
  static constexpr std::uint64_t least_length = 8;

  int socket_;
  std::uint64_t length_ = 0;
};

/// The reader's side of a run. It acknowledges after a pause, in which the next packet fills.
class run_acknowledger {
public:
  explicit run_acknowledger(int socket) : socket_(socket) {}

  bool owes() const { return due_.has_value(); }

  /// Call it when a frame of a run has come, and then at each step for as long as it `owes`.
  void poll(time_point now) {
    constexpr duration pause = std::chrono::microseconds{15};
    if (!due_) {
      due_ = now + pause;
    } else if (now >= *due_) {
      due_.reset();
      acknowledge_only_now(socket_);
    }
  }

private:
  int socket_;
  std::optional<time_point> due_;
};

} // namespace tutti::detail::tcp
