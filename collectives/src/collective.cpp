#include "collective.hpp"

#include "node_core.hpp"

#include <fmt/core.h>

namespace tutti::detail {

static_assert(block_cache::class_of(sizeof(collective)) < block_cache::size_classes);

breakdown mismatch_with(node_core& node, process_id peer, signature theirs, signature ours) {
  return {{errc::mismatch,
           fmt::format("{} and rank {} differ in {}", node.peers().describe(peer),
                       index_of(node.self()), theirs.difference(ours).value_or("the size"))},
          peer};
}

breakdown loss_of(node_core& node, process_id peer, const error& why) {
  return {{why.code(), fmt::format("{}: {}", node.peers().describe(peer), why.cause())}, peer};
}

} // namespace tutti::detail
