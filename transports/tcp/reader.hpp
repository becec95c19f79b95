#pragma once

#include "runtime/base/os.hpp"
#include "runtime/base/pointer_map.hpp"
#include "runtime/datatype/copy.hpp"
#include "transports/interface/channel.hpp"
#include "transports/sockets/stream_record.hpp"
#include "transports/sockets/tls.hpp"

#include <algorithm>
#include <array>

#include <sys/socket.h>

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
  bool has_buffered() const {
    if (landing_.left != 0)
      return !buffer_.empty();
    const auto next = next_record();
    return next && (!is_frame(*next) || buffer_.filled().size() >= sizeof(record) + next->size ||
                    (unproven_ && next->size > max_unproven_frame));
  }

  /// Whether `read` may have something to do although the socket is not readable.
  bool has_input() const { return has_buffered() || (tls_ != nullptr && tls_->has_input()); }

  /// Delivers a batch, reading from the socket at most once. Returns whether anything came.
  bool read(sink_getter sink) {
    if (!has_buffered() && (leases_ != 0 || !receive(sink)))
      return false;
    for (int i = 0; i < frames_per_poll && end_.empty() && deliver_one(sink); ++i) {
    }
    return true;
  }

  /// Whether a frame of a `send_run` has come since the last call.
  bool take_frame_of_run() { return std::exchange(has_frame_of_run_, false); }

  /// Why the stream has ended. Empty while it has not.
  const std::string& end() const { return end_; }

  /// Nothing more is delivered, not even the rest of a batch.
  void stop() { end_ = "aborted"; }

  void expose(const exposed_region& region) { exposed_.try_insert(region.key, &region); }

  bool awaits_puts() const { return !exposed_.empty(); }

  void conceal(region_key key) {
    exposed_.take(key);
    if (landing_.key == key)
      landing_.next = nullptr;
  }

private:
  // While a put may come, little is read ahead, since put data in the buffer needs a second copy.
  static constexpr std::size_t read_ahead_of_puts = 4 << 10;

  static constexpr const char* not_our_protocol = "the peer does not speak Tutti's protocol";

  static bool is_frame(const record& next) {
    return (next.kind == record::type::frame || next.kind == record::type::frame_of_run) &&
           next.size <= max_frame;
  }

  /// The put whose bytes come next.
  struct landing {
    region_key key{};
    /// Null if they are to be dropped.
    std::byte* next = nullptr;
    std::size_t size = 0;
    std::size_t left = 0;
  };

  bool receive(sink_getter sink) {
    buffer_.compact();
    if (buffer_.is_small() && !unproven_) [[unlikely]]
      buffer_.grow();
    auto ahead = buffer_.spare();
    if (!exposed_.empty()) {
      const auto partial = next_record();
      ahead =
          ahead.first(std::min(ahead.size(), read_ahead_of_puts + (partial ? partial->size : 0)));
    }
    const std::size_t direct = landing_.next != nullptr ? landing_.left : 0;
    const auto got = fetch({landing_.next, direct}, ahead);
    if (got <= 0) {
      if (got == 0 || errno != EAGAIN)
        end_ = tls_ != nullptr ? tls_->end() : got == 0 ? "connection closed" : errno_text();
      return false;
    }
    const auto landed = std::min<std::size_t>(got, direct);
    buffer_.fill(got - landed);
    if (landed != 0)
      advance_landing(landed, sink);
    return true;
  }

  ssize_t fetch(std::span<std::byte> direct, std::span<std::byte> ahead) {
    if (tls_ != nullptr)
      return tls_->receive(direct.empty() ? ahead : direct);
    if (direct.empty())
      return ::recv(socket_, ahead.data(), ahead.size(), 0);
    std::array parts{iovec{direct.data(), direct.size()}, iovec{ahead.data(), ahead.size()}};
    msghdr both{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
    return ::recvmsg(socket_, &both, 0);
  }

  bool deliver_one(sink_getter sink) {
    if (!has_buffered())
      return false;
    const auto bytes = buffer_.filled();
    const auto next = next_record();
    if (unproven_ && !check_unproven(*next, sink)) [[unlikely]]
      return false;
    if (!next) {
      const auto count = std::min(bytes.size(), landing_.left);
      if (landing_.next != nullptr)
        copy_bytes(landing_.next, bytes.data(), count);
      buffer_.consume(count);
      advance_landing(count, sink);
    } else if (is_frame(*next)) {
      buffer_.consume(sizeof(record) + next->size);
      has_frame_of_run_ |= next->kind == record::type::frame_of_run;
      sink().on_frame(frame{next->header, bytes.subspan(sizeof(record), next->size), leases_});
    } else if (next->kind == record::type::put && next->size <= max_put) {
      buffer_.consume(sizeof(record));
      begin_landing(*next, sink);
    } else {
      end_ = not_our_protocol;
    }
    return true;
  }

  /// Checks a record from an unproven peer. Returns false if it is refused, incomplete or consumed.
  [[gnu::noinline]] bool check_unproven(const record& next, sink_getter sink) {
    if (required_host_) {
      check_host(next);
      return false;
    }
    const bool greeted_with_tls = !is_frame(next) && (starts_like_tls(buffer_.filled()) ||
                                                      next.kind == record::type::same_host);
    if (sink().trusts_peer()) {
      unproven_ = false;
    } else if (tls_ == nullptr && (greeted_with_tls || next.kind == tls_mismatch.kind)) {
      if (greeted_with_tls)
        ::send(socket_, &tls_mismatch, sizeof tls_mismatch, MSG_NOSIGNAL);
      end_ = "the setting tls is off here and on there";
    } else if (!is_frame(next) || next.size > max_unproven_frame) {
      end_ = not_our_protocol;
    }
    return end_.empty() && has_buffered();
  }

  void check_host(const record& first) {
    if (first.kind == record::type::same_host && first.header.word == required_host_) {
      required_host_.reset();
      return buffer_.consume(sizeof first);
    }
    ::send(socket_, &tls_mismatch, sizeof tls_mismatch, MSG_NOSIGNAL);
    end_ = "the setting tls lets only this host call without TLS";
  }

  void begin_landing(const record& put, sink_getter sink) {
    landing_ = {.key = region_key{put.header.tag}, .size = put.size, .left = put.size};
    const auto* found = exposed_.find(landing_.key);
    if (found != nullptr) {
      const auto memory = found->memory;
      if (put.header.word > memory.size() || put.size > memory.size() - put.header.word) {
        end_ = "the peer wrote out of bounds";
        return;
      }
      landing_.next = memory.data() + put.header.word;
    }
    if (put.size == 0)
      advance_landing(0, sink);
  }

  void advance_landing(std::size_t count, sink_getter sink) {
    landing_.left -= count;
    if (landing_.next != nullptr)
      landing_.next += count;
    if (landing_.left != 0)
      return;
    if (landing_.next != nullptr)
      sink().on_landed(landing_.key, landing_.size);
    else
      sink().on_put_dropped();
  }

  std::optional<record> next_record() const {
    if (landing_.left != 0 || buffer_.filled().size() < sizeof(record))
      return std::nullopt;
    return record_at(buffer_.filled());
  }

  int socket_;
  tls_session* tls_ = nullptr;
  std::optional<std::uint64_t> required_host_;
  /// Until the sink trusts the peer, only small frames are accepted.
  bool unproven_ = true;
  bool has_frame_of_run_ = false;
  int leases_ = 0;
  stream_buffer buffer_;
  landing landing_;
  pointer_map<region_key, const exposed_region> exposed_;
  std::string end_;
};

} // namespace tutti::detail::tcp
