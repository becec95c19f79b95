#pragma once

#include <string>
#include <vector>

namespace tutti::cli {

/// The options of `tutti top` and `tutti dump`. Times are in seconds.
struct inspection {
  /// A rank on this host, or a process that has started ranks. 0 if none was given.
  int pid = 0;
  std::vector<std::string> addresses;
  double timeout = 2;

  // Only for `top`.
  double interval = 1;
  /// How many tables to print. With 0, it goes on until the job ends.
  int count = 0;
  bool prometheus = false;
};

// `tutti top` and `tutti dump`. Both return the exit status.
int top(const inspection& asked);
int dump(const inspection& asked);

/// `tutti info`: prints what a node would find and use here, and returns the exit status.
int print_info();

} // namespace tutti::cli
