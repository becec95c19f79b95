#pragma once

#include "channel.hpp"
#include "flat_map.hpp"
#include "tcp/record.hpp"

namespace tutti::detail::tcp {

/// The receiving half of a connection: cuts the byte stream into frames, and lands puts.
class reader {
public:
  /// Gives the current sink, which a handshake changes between two frames.
  using sink_getter = function_ref<channel_sink&()>;

  explicit reader(int socket) : socket_(socket) {}

  /// Whether `read` has something to deliver without a system call.
  bool has_buffered() const;

  /// Delivers a batch, reading from the socket at most once. Returns whether anything came.
  bool read(sink_getter sink);

  /// Why the stream has ended. Empty while it has not.
  const std::string& end() const { return end_; }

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
  bool deliver_one(sink_getter sink);
  void begin_landing(const record& put);
  void advance_landing(std::size_t count, sink_getter sink);
  std::optional<record> next_record() const;

  int socket_;
  int leases_ = 0;
  stream_buffer buffer_;
  landing landing_;
  flat_map<region_key, const exposed_region> exposed_;
  std::string end_;
};

} // namespace tutti::detail::tcp
