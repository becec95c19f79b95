#include "actors/membership/debugger.hpp"

#include <fstream>
#include <string>

namespace tutti::detail {

// The kernel shows the state "t" only while a tracer has the process stopped. SIGSTOP shows "T".
bool held_by_debugger(std::uint32_t pid) {
  if (pid == 0)
    return false;
  std::ifstream status{"/proc/" + std::to_string(pid) + "/status"};
  for (std::string line; std::getline(status, line);)
    if (line.starts_with("State:"))
      return line.starts_with("State:\tt");
  return false;
}

} // namespace tutti::detail
