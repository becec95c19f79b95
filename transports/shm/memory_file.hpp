#pragma once

#include "runtime/base/os.hpp"
#include "transports/interface/memory_exchange.hpp"

#include <cstdint>
#include <optional>
#include <string_view>

#include <sys/socket.h>
#include <sys/un.h>

// Memory files, and the Unix sockets that pass them.

namespace tutti::detail::shm {

/// Makes a sealed `memfd`. It has no name, so nothing is left behind, and it cannot shrink under a
/// peer, so there is no bus error.
result<unique_fd> create_memory_file(std::size_t size);

/// Both refuse a file that is not sealed, or ends too soon.
result<void*> map_memory_file(int file, std::size_t size, std::uint64_t offset = 0);
result<shared_memory> map_shared_memory(const unique_fd& file, memory_key key, std::size_t size,
                                        std::uint64_t offset = 0);

/// A memory file that cannot shrink, and that whoever maps a piece beyond its end makes longer.
class growing_file final : public growing_memory {
public:
  static result<std::shared_ptr<growing_memory>> create();
  explicit growing_file(unique_fd file) : file_(std::move(file)) {}

  int fd() const { return file_.get(); }
  result<std::shared_ptr<std::byte>> map(std::uint64_t offset, std::size_t size) override;

private:
  unique_fd file_;
};

/// The name of the sockets at `address`, such as "@tutti-00ff".
std::string route_to(std::string_view address);

/// An abstract name belongs to a network namespace and vanishes with its socket.
struct abstract_name {
  explicit abstract_name(std::string_view route);

  /// The same as from `route_to`, without allocating.
  static abstract_name at(std::string_view address);

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&name); }

  sockaddr_un name{.sun_family = AF_UNIX};
  socklen_t size;
};

/// `to` is null if the socket is connected.
result<void> send_file(int socket, int file, std::uint64_t label, const abstract_name* to,
                       int enclosed = -1);

struct passed_file {
  /// Empty if the message came without one, or the connection has closed.
  unique_fd file;
  std::uint64_t label = 0;
  /// Whether a file was passed, but this process had no descriptor left for it.
  bool truncated = false;
  /// A second file, if one came.
  unique_fd enclosed;
};

/// Nothing if nothing has arrived.
std::optional<passed_file> receive_file(int socket);

} // namespace tutti::detail::shm
