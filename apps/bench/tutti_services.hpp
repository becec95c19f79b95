#pragma once

// The rows of the cluster services, which no peer has.

#include <tutti/node.hpp>

#include <string>

namespace bench {

/// The rows `entity_request`, `topic_8B` and `topic_8B_by_sends`, in nanoseconds on rank 0. All
/// ranks call it.
double time_service(const tutti::node& node, const std::string& row);

/// One rank of a job of four, which starts that many entities and then loses its last rank. Rank 0
/// prints a JSON object, with `failover` first.
void lose_a_member(tutti::node& node, std::size_t entities);

} // namespace bench
