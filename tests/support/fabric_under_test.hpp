#pragma once

#include <cstdlib>
#include <string>
#include <vector>

namespace tutti::test {

/// With the variable TEST_FABRIC set to a plug-in's name, the suites that hold for every transport
/// run over that one alone. See tests/fabrics/.
inline std::string_view fabric_under_test() {
  const char* const name = std::getenv("TEST_FABRIC");
  return name != nullptr ? name : "";
}

inline std::string adapters_under_test() {
  const char* const names = std::getenv("TUTTI_ADAPTERS");
  return names != nullptr ? names : "";
}

inline std::vector<std::string> fabric_or(const std::vector<std::string>& usual) {
  return fabric_under_test().empty() ? usual : std::vector{std::string{fabric_under_test()}};
}

} // namespace tutti::test
