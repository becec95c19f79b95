#pragma once

#include <tutti/node.hpp>

#include <string>

namespace bench {

/// An actor system with default settings, which knows the types of the actor rows.
std::shared_ptr<caf::actor_system> make_system();

/// Times an actor row between ranks 0 and 1. Every rank calls it, and rank 0 gets the nanoseconds.
double time_actors(const tutti::node& node, const std::string& row);

} // namespace bench
