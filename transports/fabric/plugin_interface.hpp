#pragma once

#include "transports/interface/native_access.hpp"

#include <array>

// What a plug-in provides on top of a library such as UCX: reliable but unordered messages, and RMA
// reads and writes. The rest of this folder makes channels of that.

namespace tutti::detail::fabric {

/// The error is in the library's words.
template <class T>
using outcome = tl::expected<T, std::string>;

inline constexpr std::size_t largest_message = least_max_packed + 32;

/// Identifies one operation. It must stay in place until its event comes or the port is destroyed.
struct request_context {
  /// For the plug-in's own use.
  std::array<void*, 8> scratch;
};

class peer;

struct event {
  enum class type : std::uint8_t {
    message,     ///< `data` has come.
    finished,    ///< The operation of `request` has succeeded.
    failed,      ///< It has failed.
    peer_failed, ///< The library has given up `who`.
    lost,        ///< A message from an unknown sender could not be received.
    broken,      ///< Events were lost, as when a completion queue overruns.
  };

  type kind;
  /// The message, or for a failure its cause as text.
  byte_view data;
  request_context* request = nullptr;
  const peer* who = nullptr;

  std::string cause() const { return {reinterpret_cast<const char*>(data.data()), data.size()}; }
};

/// Another process's port. Its destruction breaks the library's connection: operations that are
/// under way then touch none of our memory any more, and their events may or may not come.
///
/// After `posted` an event follows, and after `failed`, `port::last_failure` says why. `local`
/// covers the buffer; for a read or write it is null unless `port_traits::registers_buffers`.
class peer {
public:
  virtual ~peer() = default;

  /// Returns whether `message` has left at once.
  virtual bool send_now(byte_view message) = 0;
  virtual send_status send(byte_view message, const registration* local, request_context& op) = 0;

  virtual outcome<std::unique_ptr<imported_memory>> import(byte_view descriptor) = 0;
  virtual send_status read(const imported_memory& from, std::uint64_t offset,
                           std::span<std::byte> into, const registration* local,
                           request_context& op) = 0;

  /// A write has finished only when the data is in the peer's memory.
  virtual send_status write(const imported_memory& to, std::uint64_t offset, byte_view from,
                            const registration* local, request_context& op) = 0;
};

enum class use : std::uint8_t {
  source, ///< Our operations read it. It may be read-only.
  target, ///< They write it.
  shared, ///< Peers read and write it.
};

struct port_traits {
  /// Two ports can communicate only if their dialects are equal.
  std::string dialect;
  /// A description for `tutti info`.
  std::string summary;
  std::string address;
  /// The most bytes for `send_now`.
  std::size_t max_immediate = 0;
  /// 0 if there are no reads and writes.
  std::size_t max_transfer = 0;
  bool registers_buffers = false;
  /// Becomes readable after `arm`. -1 if there is none.
  int descriptor = -1;
};

/// One adapter, with its receives posted. It outlives its peers and registrations.
class port {
public:
  virtual ~port() = default;

  virtual const port_traits& traits() const = 0;
  virtual outcome<std::unique_ptr<peer>> connect(std::string_view address) = 0;

  /// For memory that is not `shared`, it may return null.
  virtual outcome<std::unique_ptr<registration>> register_memory(std::span<std::byte> memory,
                                                                 use purpose) = 0;

  /// Returns at most `frames_per_poll` events, which are valid with their data until the next call.
  virtual std::span<const event> poll() = 0;

  /// Prepares for a sleep on the descriptor. Returns false if events may be pending.
  virtual bool arm() = 0;

  virtual std::string last_failure() const = 0;
};

using port_list = std::vector<std::unique_ptr<port>>;

struct port_options {
  /// Each of these gets a port. If there are none, the plug-in chooses.
  std::vector<std::string> adapters;
  /// The active ports of the host's RDMA adapters, such as "mlx5_0:1".
  std::vector<std::string> present;
  /// Where an emulation over sockets should listen. Empty for anywhere.
  std::string interface;
  bool hardware_only = false;
  std::size_t most_ports = 1;
};

struct plugin {
  static constexpr int revision = 1;

  /// Opens at least one port, or fails.
  outcome<port_list> (*open)(const port_options&);
};

} // namespace tutti::detail::fabric
