#pragma once

#include "payload.hpp"

#include <fstream>

namespace bench {

/// The value in MiB of a field of /proc/self/status, such as "VmRSS:".
inline double memory_mib(const std::string& field) {
  std::ifstream status{"/proc/self/status"};
  double kib = 0;
  for (std::string word; status >> word;)
    if (word == field && status >> kib)
      return kib / 1024;
  fail("/proc/self/status has no " + field);
}

} // namespace bench
