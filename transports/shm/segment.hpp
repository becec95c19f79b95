#pragma once

#include "runtime/base/os.hpp"
#include "transports/interface/direct_path.hpp"
#include "transports/ring/ring.hpp"

#include <memory>

namespace tutti::detail::shm {

/// The memory that two processes share. Side 0 is the dialer's.
struct segment {
  /// The bits of `side::wake_for`.
  static constexpr std::uint32_t frames = 1;
  static constexpr std::uint32_t room = 2;

  struct side {
    /// What this side, which has stopped polling, wants its doorbell rung for.
    alignas(2 * ring::line) std::atomic<std::uint32_t> wake_for;
    alignas(2 * ring::line) single_copy_state claims;
    ring inbox;
  };

  std::array<side, 2> sides;
  alignas(2 * ring::line) ring::cell reply_slot;
};

static_assert(sizeof(segment) < 232 << 10, "with its endpoint, a peer costs under 256 KiB");

struct unmapper {
  void operator()(segment* mapped) const;
};

using mapped_segment = std::unique_ptr<segment, unmapper>;

/// Makes a segment and passes it over `socket`.
result<mapped_segment> offer_segment(int socket);

/// Maps the segment that the peer passed. Null if it has not arrived yet.
result<mapped_segment> take_segment(int socket);

} // namespace tutti::detail::shm
