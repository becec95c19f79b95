#pragma once

#include "support/checks.hpp"

#include <tutti/communicator.hpp>

#include <gmock/gmock.h>

// `scenario-rank ROLE` is one rank of a scenario. It checks what it sees with GoogleTest's macros,
// and tells the scenario how far it has come.

namespace tutti::test {

using namespace std::chrono_literals;

/// Registers a function as the role `name`. Define it as a global.
struct role {
  role(const char* name, void (*function)());
};

/// Prints "> TEXT". The scenarios forbid every other line, so the library must keep silent.
void say(const std::string& text);

/// Blocks until the scenario sends SIGUSR1.
void await_sigusr1();

/// Says "ready", and lives until the scenario kills the process.
[[noreturn]] void await_death();

/// Whether a large message gets to `other`, and one comes back.
testing::AssertionResult talks_with(const communicator& world, rank other);

} // namespace tutti::test
