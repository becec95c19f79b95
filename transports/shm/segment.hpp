#pragma once

#include "runtime/base/failure.hpp"
#include "runtime/base/os.hpp"
#include "transports/handshake/handshake_message.hpp"
#include "transports/interface/direct_path.hpp"
#include "transports/ring/ring.hpp"
#include "transports/shm/memory_file.hpp"

#include <memory>

#include <sys/mman.h>

namespace tutti::detail::shm {

/// The memory that two processes share. Side 0 is the dialer's.
struct segment {
  /// The bits of `side::wake_for`.
  static constexpr std::uint32_t frames = 1;
  static constexpr std::uint32_t room = 2;

  struct side {
    /// What this side, which has stopped polling, wants its doorbell rung for.
    alignas(2 * ring::line) std::atomic<std::uint32_t> wake_for;
    /// The channel's number in this side's `ready_set`.
    std::atomic<std::uint32_t> number;
    alignas(2 * ring::line) single_copy_state claims;
    ring inbox;
  };

  std::array<side, 2> sides;
  alignas(2 * ring::line) ring::cell reply_slot;
};

static_assert(sizeof(segment) < 232 << 10, "with its endpoint, a peer costs under 256 KiB");

struct unmapper {
  void operator()(segment* mapped) const { ::munmap(mapped, sizeof(segment)); }
};

using mapped_segment = std::unique_ptr<segment, unmapper>;

inline result<mapped_segment> map_segment(const unique_fd& file) {
  return map_memory_file(file.get(), sizeof(segment)).map([](void* memory) {
    return mapped_segment{static_cast<segment*>(memory)};
  });
}

/// Makes a segment and passes it over `socket`.
inline result<mapped_segment> offer_segment(int socket) {
  const auto file = create_memory_file(sizeof(segment));
  auto mapped = file.and_then(map_segment);
  if (!mapped)
    return mapped;
  if (const auto sent = send_file(socket, file->get(), protocol_version, nullptr); !sent)
    return tl::unexpected{sent.error()};
  return mapped;
}

/// Maps the segment that the peer passed. Null if it has not arrived yet.
inline result<mapped_segment> take_segment(int socket) {
  const auto got = receive_file(socket);
  constexpr const char* attaching = "attach shared memory";
  if (!got)
    return nullptr;
  if (got->truncated)
    return os_failure(attaching, EMFILE);
  if (!got->file)
    return failure(errc::protocol_error, attaching, "none was passed");
  if (got->label != protocol_version)
    return failure(errc::incompatible, attaching, "it is of another version");
  return map_segment(got->file);
}

} // namespace tutti::detail::shm
