#pragma once

#include "support/child_process.hpp"

#include <csignal>
#include <stdexcept>
#include <thread>

namespace tutti::test {

/// A job under `--on-failure continue` whose ranks can be killed.
class killable_job {
public:
  /// Each rank reads the file `input`.
  killable_job(int ranks, const std::vector<std::string>& program,
               const std::string& input = "/dev/null")
      : process(command_for(ranks, program, input)), pids_(ranks) {
    for (int i = 0; i < ranks; ++i) {
      const auto line = process.wait_for_line("pid of ").value();
      pids_.at(std::stoi(line.substr(7))) = std::stoi(line.substr(line.rfind(' ')));
    }
  }

  /// Returns once it has gone.
  void kill(int rank) const {
    while (::kill(pids_.at(rank), SIGKILL) == 0)
      std::this_thread::sleep_for(std::chrono::milliseconds{1});
  }

  child_process process;

private:
  static std::vector<std::string> command_for(int ranks, std::vector<std::string> program,
                                              const std::string& input) {
    program.insert(program.begin(),
                   {tutti_command, "run", "-n", std::to_string(ranks), "--on-failure", "continue",
                    "sh", "-c", R"(echo pid of $TUTTI_RANK is $$; exec "$@" <"$0")", input});
    return program;
  }

  std::vector<pid_t> pids_;
};

} // namespace tutti::test
