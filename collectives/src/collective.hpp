#pragma once

#include "algorithms.hpp"
#include "operation.hpp"

#include <tutti/reducer.hpp>

namespace tutti::detail {

/// What all ranks must agree on in one call. It goes with every message of that call.
struct signature {
  collective_kind kind;
  reduction how;
  int root = 0;
  std::uint64_t size = 0;

  std::uint64_t word() const;

  /// Names the first field in which a peer's `word` differs from ours.
  const char* difference(std::uint64_t theirs) const;
};

/// One call of a collective. `data` is its output.
struct collective final : operation {
  collective(node_core& home, detail::keeper& communicator, signature what);

  std::string describe() const override;

  signature call;
  region input;
  layout input_shape;
};

} // namespace tutti::detail
