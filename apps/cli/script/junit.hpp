#pragma once

#include "apps/cli/script/scenario/outcome.hpp"

#include <vector>

namespace tutti::cli::script {

struct test_case {
  std::string file;
  std::string name;
  double seconds = 0;
  outcome ran;
};

std::ptrdiff_t count_of(const std::vector<test_case>& cases, outcome::kind what);

/// A report in JUnit's XML, as CI servers read it.
std::string junit_report(const std::vector<test_case>& cases);

} // namespace tutti::cli::script
