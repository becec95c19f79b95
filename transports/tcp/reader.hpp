#pragma once

#include "runtime/base/pointer_map.hpp"
#include "transports/interface/channel.hpp"
#include "transports/sockets/stream_record.hpp"
#include "transports/sockets/tls.hpp"

namespace tutti::detail::tcp {

/// The receiving half of a connection: cuts the byte stream into frames, and lands puts.
class reader {
public:
  /// Gives the current sink, which a handshake changes between two frames.
  using sink_getter = function_ref<channel_sink&()>;

  explicit reader(int socket) : socket_(socket) {}

  void decrypt_with(tls_session& tls) { tls_ = &tls; }

  /// Ends the stream unless it opens with the `same_host_record` of `host`.
  void require_host(std::uint64_t host) { required_host_ = host; }

  /// Whether `read` has something to deliver without a system call.
  bool has_buffered() const;

  /// Whether `read` may have something to do although the socket is not readable.
  bool has_input() const { return has_buffered() || (tls_ != nullptr && tls_->has_input()); }

  /// Delivers a batch, reading from the socket at most once. Returns whether anything came.
  bool read(sink_getter sink);

  /// Why the stream has ended. Empty while it has not.
  const std::string& end() const { return end_; }

  /// Nothing more is delivered, not even the rest of a batch.
  void stop() { end_ = "aborted"; }

  void expose(const exposed_region& region) { exposed_.try_insert(region.key, &region); }
  void conceal(region_key key);

private:
  /// The put whose bytes come next.
  struct landing {
    region_key key{};
    /// Null if they are to be dropped.
    std::byte* next = nullptr;
    std::size_t size = 0;
    std::size_t left = 0;
  };

  bool receive(sink_getter sink);
  ssize_t fetch(std::span<std::byte> direct, std::span<std::byte> ahead);
  bool deliver_one(sink_getter sink);
  bool check_unproven(const record& next, sink_getter sink);
  void check_host(const record& first);
  void begin_landing(const record& put, sink_getter sink);
  void advance_landing(std::size_t count, sink_getter sink);
  std::optional<record> next_record() const;

  int socket_;
  tls_session* tls_ = nullptr;
  std::optional<std::uint64_t> required_host_;
  /// Until the sink trusts the peer, only small frames are accepted.
  bool unproven_ = true;
  int leases_ = 0;
  stream_buffer buffer_;
  landing landing_;
  pointer_map<region_key, const exposed_region> exposed_;
  std::string end_;
};

} // namespace tutti::detail::tcp
