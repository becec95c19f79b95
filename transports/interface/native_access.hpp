#pragma once

#include "transports/interface/channel.hpp"

#include <tutti/error.hpp>

#include <memory>

// RMA: what a transport offers if it can reach a peer's memory without that peer's runtime. The
// layer above checks all bounds, and takes a descriptor back from every living peer before it drops
// the registration. There are no atomics: an adapter's are not atomic against a processor's.

namespace tutti::detail {

/// Destroy it before its transport.
using plugin::registration;

/// Destroy it before its channel, and not while a transfer uses it.
using plugin::imported_memory;

/// Registers memory for all channels of one transport.
class memory_domain {
public:
  virtual ~memory_domain() = default;

  /// `memory` is not empty. Nothing may be cached by address, as other memory may come to lie
  /// there.
  virtual result<std::unique_ptr<registration>> register_memory(std::span<std::byte> memory) = 0;

  /// See `plugin::port_traits::shares_memory`.
  virtual bool shares_memory() const { return false; }
};

/// Hears of the end of one read or write.
class transfer_sink {
public:
  virtual ~transfer_sink() = default;

  /// Only the poller calls it, never `read` or `write`. `failure` is empty on success.
  virtual void on_transferred(std::string_view failure) = 0;
};

/// One channel's RMA access to its peer's registered memory. No method blocks. Transfers are not
/// ordered, among themselves or with frames.
class native_access {
public:
  virtual ~native_access() = default;

  virtual memory_domain& domain() = 0;

  /// The most bytes in one read or write.
  virtual std::size_t max_transfer() const = 0;

  /// `descriptor` comes from the peer, and may be invalid.
  virtual result<std::unique_ptr<imported_memory>> import(byte_view descriptor) = 0;

  // The local buffer is not empty and need not be registered. A write has ended when its data is in
  // the peer's memory. After `done` it has ended already. After `posted`, the buffer and `sink`
  // stay borrowed until `sink` is called; `channel::posted` does not count it. After `no_resource`,
  // the channel's sink gets `on_room`.

  virtual send_status write(imported_memory& to, std::uint64_t offset, byte_view from,
                            transfer_sink& sink) = 0;
  virtual send_status read(imported_memory& from, std::uint64_t offset, std::span<std::byte> into,
                           transfer_sink& sink) = 0;

  /// Gives the peer up: from now on no borrowed buffer is touched and no `transfer_sink` is called.
  /// This may close the channel. It may be called repeatedly, and after `on_closed`.
  virtual void abandon() = 0;
};

} // namespace tutti::detail
