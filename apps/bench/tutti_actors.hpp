#pragma once

#include <tutti/node.hpp>

#include <string>

namespace bench {

/// Times an actor row between ranks 0 and 1. Every rank calls it, and rank 0 gets the nanoseconds.
double time_actors(const tutti::node& node, const std::string& row);

} // namespace bench
