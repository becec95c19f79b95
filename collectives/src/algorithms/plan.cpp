#include "algorithms.hpp"

namespace tutti::detail {

namespace {

// From this share for each rank, moving fewer bytes outweighs taking more steps.
constexpr std::uint64_t least_ring_share = 8 << 10;

} // namespace

schedule plan(const problem& given) {
  switch (given.kind) {
  case collective_kind::barrier:
    return barrier_by_dissemination(given);
  case collective_kind::broadcast:
    return broadcast_by_binomial_tree(given);
  default:
    return given.ranks > 1 && given.size / given.ranks >= least_ring_share
               ? allreduce_by_ring(given)
               : allreduce_by_recursive_doubling(given);
  }
}

} // namespace tutti::detail
