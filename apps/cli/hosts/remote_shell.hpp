#pragma once

#include "apps/cli/ranks/job.hpp"

// How to get an agent running on a host, and what to give it of our surroundings.

namespace tutti::cli {

/// The command that runs `sh` on `host`. Those two plain words are all that it is given, so it does
/// not matter whether it hands them to a shell, as ssh does, or executes them.
std::vector<std::string> shell_on(const job& what, const std::string& host);

/// What makes that `sh` the agent: the `tutti` that has our own path, or else the one in its PATH.
std::string agent_script();

/// Our variables as NAME=VALUE, but for those that describe this host or this login.
std::vector<std::string> forwarded_variables();

/// Our working directory, by the name that the user knows it by. Empty if it has none.
std::string working_directory();

/// Whether our standard input has something for us. What is typed at a terminal is ours only while
/// our parent is in its foreground.
bool input_is_ready();

} // namespace tutti::cli
