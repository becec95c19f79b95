#pragma once

#include "runtime/base/function_ref.hpp"
#include "runtime/datatype/copy.hpp"
#include "transports/interface/frame.hpp"

#include <tutti/transport_plugin.hpp>

#include <string>
#include <string_view>

namespace tutti::detail {

/// On a channel, `on_sent` follows `posted`, `on_room` follows `no_resource`, and `on_closed`
/// follows `failed`.
using plugin::send_status;

/// Why a channel has closed.
enum class close_reason : std::uint8_t {
  /// Proof that the peer has ended, or has closed the channel on purpose.
  peer_gone,
  /// The peer has declared this process dead.
  dismissed,
  /// The channel cannot go on, which says nothing about the peer.
  broken,

  // Only a connection over a network closes for the reasons below. An endpoint never sees them.
  hung_up, ///< An orderly close, by the peer or its kernel.
  reset,   ///< A reset, a time-out or damaged bytes, which the network may have caused.
  refused, ///< Nothing listens there, or a firewall says so.
};

/// Every transport takes at least this much in a short and in a packed send.
inline constexpr std::size_t least_max_short = 32;
inline constexpr std::size_t least_max_packed = 16 << 10;

/// The largest payload that a peer may send before it has proved the secret.
inline constexpr std::size_t max_unproven_frame = 1 << 10;

/// The most frames that one poll takes from one channel. A fabric counts a batch as one.
inline constexpr int frames_per_poll = 32;
inline constexpr int frames_per_batch = 16;

/// A channel's size limits, in bytes of payload.
struct channel_limits {
  std::string_view transport;
  std::size_t max_short = least_max_short;
  std::size_t max_packed = least_max_packed;
  /// 0 if there is no `put`. A channel that lends takes any size, so that one put ends a send.
  std::size_t max_put = 0;
  /// The best size of the packed frames that carry a large message.
  std::size_t fragment = least_max_packed;
  /// What all the continuations of one frame may hold together. 0 if there are none.
  std::size_t max_continued = 0;
};

/// Names memory that the peer may `put` into.
enum class region_key : std::uint64_t {};

constexpr std::uint64_t hash_bits(region_key key) {
  return static_cast<std::uint64_t>(key);
}

struct exposed_region {
  region_key key{};
  std::span<std::byte> memory;
};

/// Where a channel's completions go. Only the poller calls it, never a send.
class channel_sink {
public:
  virtual ~channel_sink() = default;

  virtual void on_frame(frame&& arrived) = 0;

  /// The first `count` of the sends that were answered with `posted` have left.
  virtual void on_sent(std::uint64_t /*count*/) {}

  virtual void on_room() {}

  /// One `put` of the peer is in our memory.
  virtual void on_landed(region_key /*key*/, std::size_t /*size*/) {}

  /// One `put` of the peer was dropped, since its memory was concealed. Only the channels of a
  /// transport that `may_reset` must report this.
  virtual void on_put_dropped() {}

  /// False during the handshake, when a channel accepts only small frames and keeps small buffers.
  virtual bool trusts_peer() const { return true; }

  /// Comes once, after the last frame.
  virtual void on_closed(std::string cause) = 0;
};

/// Drops all completions.
struct null_sink final : channel_sink {
  void on_frame(frame&&) override {}
  void on_closed(std::string) override {}
};

/// How far the bytes of a connection have got, whether or not they make whole frames.
struct byte_progress {
  /// What the peer's host has acknowledged, which it does even if the peer is frozen.
  std::uint64_t delivered = 0;
  std::uint64_t arrived = 0;
  /// Whether any bytes are queued or sent, but not acknowledged.
  bool outstanding = false;
};

class direct_path;
class native_access;
class working_set;

/// Moves frames to and from one peer, reliably and in order. No method blocks. The first four
/// frames, which are the handshake's, always find room. Destroying a channel closes it; inside a
/// step, leave that to `poller::dispose`.
class channel {
public:
  using packer = function_ref<void(std::span<std::byte>)>;

  explicit channel(const channel_limits& limits) : limits_(limits) {}
  channel(const channel&) = delete;
  channel& operator=(const channel&) = delete;
  virtual ~channel() = default;

  const channel_limits& limits() const { return limits_; }

  /// Must be called before the next poll. With null, completions are dropped.
  void deliver_to(channel_sink* sink) { sink_ = sink != nullptr ? sink : &null_sink_; }

  virtual send_status send_short(const frame_header& header, byte_view payload) = 0;

  /// `pack` fills `size` bytes of the transport's buffer. It is not called if there is no room.
  virtual send_status send_packed(const frame_header& header, std::size_t size, packer pack) = 0;

  /// Sends up to `fragment` bytes right after a frame that was taken, and so never lacks room.
  virtual send_status send_continuation(const frame_header& /*header*/, byte_view /*payload*/) {
    return send_status::failed;
  }

  /// How many sends and puts were answered with `posted`.
  std::uint64_t posted() const { return posted_; }

  /// Moves `data` into memory that the peer has exposed, with no copy of ours on either side.
  /// After `posted`, `data` stays borrowed until `on_sent` or `return_borrowed`.
  virtual send_status put(region_key /*key*/, std::uint64_t /*offset*/, byte_view /*data*/) {
    return send_status::failed;
  }
  virtual void return_borrowed() {}

  /// Whether the peer's adapter may still read the data of the put that made `posted` reach
  /// `number`. Only `native_access::abandon` gets that back before `on_sent`.
  virtual bool is_lent(std::uint64_t /*number*/) const { return false; }

  /// Lets the peer `put` into `region`, which must stay where it is until `conceal`.
  virtual void expose(const exposed_region& /*region*/) {}

  /// Undoes `expose`. Later puts are dropped, but a write may go on while `is_landing`.
  virtual void conceal(region_key /*key*/) {}

  /// Whether an adapter is writing to that memory. Unless `native_access::abandon` stops it,
  /// `on_landed` follows, even after `conceal`.
  virtual bool is_landing(region_key /*key*/) const { return false; }

  /// Single-copy access to the memory of a peer on this host, or null.
  virtual direct_path* direct() { return nullptr; }

  /// RMA access to memory that the peer has registered, or null.
  virtual native_access* native() { return nullptr; }

  /// Valid from `on_closed` on.
  virtual close_reason why_closed() const { return close_reason::peer_gone; }

  /// Makes the peer see a `reset` and not `hung_up`, which it could take for this process's death.
  /// What has not arrived may be lost. Nothing but destruction may follow.
  virtual void abort() {}

  /// A hint that no more frames will come, so the transport need not poll this channel eagerly.
  virtual void expect_silence() {}

  /// May cost a system call. All zero if the transport cannot tell.
  virtual byte_progress progress() const { return {}; }

  /// The IP address and port of the other end, as in "10.0.0.1:80". Empty unless it is a TCP
  /// socket.
  virtual std::string remote_address() const { return {}; }

  /// Adds what a small frame passes through, either way.
  virtual void list_working_set(working_set& /*out*/) const {}

  /// How many links the channel uses now.
  virtual std::size_t rails() const { return 1; }

protected:
  channel_sink& sink() const { return *sink_; }
  bool has_sink() const { return sink_ != &null_sink_; }

  send_status count_posted() {
    ++posted_;
    return send_status::posted;
  }

private:
  channel_sink* sink_ = &null_sink_;
  channel_limits limits_;
  std::uint64_t posted_ = 0;
  null_sink null_sink_;
};

/// A packer that fills a frame with a copy of `payload`.
inline auto copy_of(byte_view payload) {
  return
      [payload](std::span<std::byte> out) { copy_bytes(out.data(), payload.data(), out.size()); };
}

} // namespace tutti::detail
