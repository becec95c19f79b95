#include "collectives/engine/collective.hpp"

#include "actors/core/node_context.hpp"

#include <fmt/core.h>

namespace tutti::detail {

static_assert(block_cache::class_of(sizeof(collective)) < block_cache::size_classes);

collective_failure mismatch_with(node_context& node, process_id peer, signature theirs,
                                 signature ours) {
  return {{errc::mismatch,
           fmt::format("{} and rank {} differ in {}", node.peers().describe(peer),
                       rank_of(node.self()), theirs.difference(ours).value_or("the size"))},
          peer};
}

collective_failure loss_of(node_context& node, process_id peer, const error& why) {
  return {{why.code(), fmt::format("{}: {}", node.peers().describe(peer), why.cause())}, peer};
}

collective_failure deadline_passed(const node_context& node,
                                   const std::set<process_id>& waited_for) {
  constexpr std::size_t most_named = 8;
  auto cause = fmt::format("a deadline passed on rank {}", rank_of(node.self()));
  for (std::size_t named = 0; const process_id each : waited_for) {
    if (named == most_named) {
      cause += fmt::format(" and {} more", waited_for.size() - named);
      break;
    }
    cause += (named++ == 0 ? ", which waited for " : ", ") + node.peers().describe(each);
  }
  return {{errc::timed_out, std::move(cause)},
          waited_for.empty() ? node.self() : *waited_for.begin()};
}

collective_failure stopped_during(const node_context& node, const char* what) {
  if (node.expelled())
    return {node.why_stopped(), node.self()};
  return {{errc::cancelled, fmt::format("rank {} stopped during {}", rank_of(node.self()), what)},
          node.self()};
}

} // namespace tutti::detail
