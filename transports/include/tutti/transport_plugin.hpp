#pragma once

#include <tutti/plugin.hpp>

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

/// \file
/// The interface of a transport's plug-in. It must carry messages reliably, in any order, and may
/// add reads and writes of a peer's memory. Tutti adds order, credit, authentication and the
/// detection of deaths. One thread at a time calls a port and its objects, and no call may block.

namespace tutti::plugin {

/// Bytes that are only read.
using byte_view = std::span<const std::byte>;

/// No message is longer.
inline constexpr std::size_t largest_message = (16 << 10) + 64;

/// The most events that one `port::poll` returns.
inline constexpr std::size_t events_per_poll = 32;

/// How an operation has begun.
enum class send_status : std::uint8_t {
  done,        ///< It has ended, and no event follows.
  posted,      ///< It was taken, and an event tells of its end.
  no_resource, ///< It was not taken, and can be tried again later.
  failed,      ///< It was not taken.
};

/// Memory that is registered while this object lives.
class registration {
public:
  /// No `descriptor` is longer.
  static constexpr std::size_t longest_descriptor = 2048;

  virtual ~registration() = default;

  /// All that a peer needs for `peer::import`, the address included.
  virtual byte_view descriptor() const = 0;
};

/// Memory that a port has allocated, and has registered as `use::shared`.
class allocation : public registration {
public:
  /// It starts on a cache line.
  virtual std::span<std::byte> memory() const = 0;
};

/// A peer's registration. It may outlive its `peer`, but is not used then.
class imported_memory {
public:
  virtual ~imported_memory() = default;
};

/// What memory is registered for.
enum class use : std::uint8_t {
  source,   ///< Our operations read it. It may be read-only.
  target,   ///< They write it.
  lasting,  ///< Many of our reads and writes use it, each a part.
  readable, ///< Peers read it. It may be read-only.
  shared,   ///< Peers read and write it.
};

/// Whether only this process's own operations use the memory, so that no peer needs a key.
constexpr bool is_local(use purpose) {
  return purpose != use::readable && purpose != use::shared;
}

/// Identifies one operation. It stays in place until its event comes or the port is destroyed.
struct request_context {
  /// For the plug-in's own use.
  std::array<void*, 8> scratch;
};

class peer;

/// Something that has happened at a port.
struct event {
  /// What can happen.
  enum class type : std::uint8_t {
    message,     ///< `data` has come.
    loan,        ///< The same, as the header of `peer::lend`. `loan` is to be fetched or declined.
    finished,    ///< The operation of `request` has succeeded.
    failed,      ///< It has failed.
    peer_failed, ///< The library has given up `who`.
    lost,        ///< A message from an unknown sender could not be received.
    broken,      ///< Events were lost, as when a queue overruns. The port is not used again.
  };

  /// What has happened.
  type kind;
  /// The message, or for a failure its cause as text.
  byte_view data;
  /// The operation that has finished or failed.
  request_context* request = nullptr;
  /// The peer that has failed.
  const peer* who = nullptr;
  /// The plug-in's name for a loan.
  void* loan = nullptr;

  /// The cause of a failure.
  std::string cause() const { return {reinterpret_cast<const char*>(data.data()), data.size()}; }
};

/// Another process's port. Its destruction breaks the library's connection: operations that are
/// under way then touch none of our memory any more, and their events may or may not come.
///
/// After `posted`, buffers stay in place until the event. After `failed`, `port::last_failure` says
/// why. `local` covers the buffer, or is null if `port::register_memory` has returned null.
class peer {
public:
  virtual ~peer() = default;

  /// Returns whether `message` has left at once. If not, Tutti calls `send`.
  virtual bool send_now(byte_view /*message*/) { return false; }
  /// Sends `message`, which the peer gets as one event.
  virtual send_status send(byte_view message, const registration* local, request_context& op) = 0;
  /// The same for a message in two parts, of up to `port_traits::max_joined` bytes together. They
  /// are not registered, and must have been copied when it returns.
  virtual send_status send_joined(byte_view /*head*/, byte_view /*body*/, request_context& /*op*/) {
    return send_status::failed;
  }

  /// \name Only if port_traits::max_transfer is not 0
  /// @{

  /// `descriptor` comes from the peer, and may be invalid.
  virtual outcome<std::unique_ptr<imported_memory>> import(byte_view /*descriptor*/) {
    return tl::unexpected<std::string>{"it carries only messages"};
  }

  /// Fills `into` from the peer's memory, from `offset` bytes after its start on.
  virtual send_status read(const imported_memory& /*from*/, std::uint64_t /*offset*/,
                           std::span<std::byte> /*into*/, const registration* /*local*/,
                           request_context& /*op*/) {
    return send_status::failed;
  }

  /// A write has finished only when the data is in the peer's memory.
  virtual send_status write(const imported_memory& /*to*/, std::uint64_t /*offset*/,
                            byte_view /*from*/, const registration* /*local*/,
                            request_context& /*op*/) {
    return send_status::failed;
  }

  /// Returns whether `from` has left at once, for an `allocation` of the peer. No event follows,
  /// and the bytes may land in any order. Only if `port_traits::max_written_now` allows that many.
  virtual bool write_now(const imported_memory& /*to*/, std::uint64_t /*offset*/,
                         byte_view /*from*/) {
    return false;
  }

  /// @}
  /// \name Only if port_traits::lends: the library's own rendezvous
  /// @{

  /// Sends `header`. It has finished when the peer has fetched or declined `data`.
  virtual send_status lend(byte_view /*header*/, byte_view /*data*/, request_context& /*op*/) {
    return send_status::failed;
  }

  /// Uses up `loan`, unless it returns `no_resource`. It fails if `into` has another size.
  virtual send_status fetch(void* /*loan*/, std::span<std::byte> /*into*/,
                            request_context& /*op*/) {
    return send_status::failed;
  }

  /// @}
};

/// What a port is, and what it can do.
struct port_traits {
  /// Two ports can communicate only if their dialects are equal.
  std::string dialect;
  /// A description for `tutti info`.
  std::string summary;
  /// What a peer gives to `port::connect`. No other port of the job has the same.
  std::string address;
  /// The most bytes for `peer::send_now`.
  std::size_t max_immediate = 0;
  /// The most bytes for `peer::send_joined`. A library that copies messages anyway sets it to what
  /// one of its buffers holds, which saves Tutti's own copy.
  std::size_t max_joined = 0;
  /// The most bytes in one read or write. 0 if there are none.
  std::size_t max_transfer = 0;
  /// The most bytes for `peer::write_now`. If that is quicker than a message, set this, and Tutti
  /// writes the small messages of busy pairs into rings that the receivers poll.
  std::size_t max_written_now = 0;
  /// A shorter message is copied, since that costs less than registering it.
  std::size_t least_zero_copy = 128 << 10;
  /// Whether large messages go by `peer::lend`, and not by reads.
  bool lends = false;
  /// Whether it reaches the processes of its own host through shared memory. If so, Tutti also
  /// maps their allocated windows, and accesses those without the port.
  bool shares_memory = false;
  /// Becomes readable after `port::arm`. With -1, an idle port is polled every 500 microseconds.
  int descriptor = -1;
};

/// One adapter, with its receives posted. It outlives its peers and registrations.
class port {
public:
  virtual ~port() = default;

  /// They never change.
  virtual const port_traits& traits() const = 0;
  /// `address` is from the traits of another process's port.
  virtual outcome<std::unique_ptr<peer>> connect(std::string_view address) = 0;

  /// It may return null if the purpose `is_local`.
  virtual outcome<std::unique_ptr<registration>> register_memory(std::span<std::byte> /*memory*/,
                                                                 use /*purpose*/) {
    return nullptr;
  }

  /// Only if `port_traits::max_written_now` is not 0.
  virtual outcome<std::unique_ptr<allocation>> allocate(std::size_t /*size*/) {
    return tl::unexpected<std::string>{"it allocates nothing"};
  }

  /// Returns at most `events_per_poll` events, which are valid with their data until the next call.
  virtual std::span<const event> poll() = 0;

  /// Prepares for a sleep on the descriptor. Returns false if events may be pending.
  virtual bool arm() = 0;

  /// Uses up a loan whose data is not wanted.
  virtual void decline(void* /*loan*/) {}

  /// Why the last operation that returned `failed` did so.
  virtual std::string last_failure() const = 0;
};

/// The ports that a plug-in has opened.
using port_list = std::vector<std::unique_ptr<port>>;

/// Which ports are wanted.
struct port_options {
  /// From the setting `adapters`. Each gets a port. If there are none, the plug-in chooses.
  std::vector<std::string> adapters;
  /// The active ports of the host's RDMA adapters, such as "mlx5_0:1", the most suitable first.
  std::vector<std::string> present;
  /// The network interface on which an emulation over sockets should listen. Empty for any.
  std::string interface;
  /// Whether it must fail rather than use such an emulation.
  bool hardware_only = false;
  /// How many ports the plug-in may open.
  std::size_t most_ports = 1;
  /// About how many peers there will be.
  std::size_t peers = 1;
};

/// The table that a transport's plug-in gives to TUTTI_PLUGIN.
struct transport {
  /// See `stamp::kind`.
  static constexpr const char* kind = "transport";
  /// See `stamp::revision`.
  static constexpr int revision = 6;

  /// Opens at least one port, or fails. Each poller of a process calls it.
  outcome<port_list> (*open)(const port_options&);
};

} // namespace tutti::plugin
