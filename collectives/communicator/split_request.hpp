#pragma once

#include "collectives/engine/rank_table.hpp"

#include <tl/expected.hpp>

#include <array>

namespace tutti::detail {

/// What a rank tells all others when they make a communicator from theirs. It travels as these 32
/// bytes, little-endian, in an allgather.
struct split_request {
  enum class purpose : std::uint32_t { split, subset, merge, move };

  purpose what{};
  /// The context that the rank has set aside for the new communicator.
  context_id context{};
  /// Ranks that have the same two words stay together. For a subset it is a digest of the ranks,
  /// and for a move it is the poller.
  std::array<std::uint64_t, 2> colour{};
  std::int64_t order = 0;
};

struct request_conflict {
  /// The rank whose request does not fit ours.
  int index;
  const char* differs_in;
};

/// Works out the new communicator of `among.self`, from one request for each rank of `among`.
tl::expected<rank_table, request_conflict>
group_from_requests(const rank_table& among, std::span<const split_request> requests);

} // namespace tutti::detail
