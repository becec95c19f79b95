#pragma once

#include "apps/cli/script/outcome.hpp"

#include <vector>

namespace tutti::cli::script {

struct test_case {
  std::string file;
  std::string name;
  double seconds = 0;
  outcome ran;
};

/// A report in JUnit's XML, as CI servers read it.
std::string junit_report(const std::vector<test_case>& cases);

} // namespace tutti::cli::script
