#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <sys/types.h>

namespace tutti::test {

/// The `tutti` command of this build.
inline const std::string tutti_command = TUTTI_BIN_DIR "/tutti";

/// Only a test that fails waits this long.
inline constexpr std::chrono::seconds default_timeout{60};

struct child_options {
  /// Added to our own environment, of which the `TUTTI_*` variables are left out.
  std::map<std::string, std::string> environment;
  /// All of the child's standard input.
  std::string input;
};

struct outcome {
  /// The status of a child that had to be killed because it did not end in time.
  static constexpr int timed_out = -1;

  /// The exit status, or 128 + the signal.
  int status = timed_out;
  std::string out;
  std::string err;
};

/// A process whose output is collected while we wait for it. It is killed with this object, or
/// with the thread that made it.
class child_process {
public:
  /// Looks `command[0]` up in PATH. If it cannot be run, the status is 127.
  explicit child_process(std::vector<std::string> command, const child_options& options = {});
  child_process(const child_process&) = delete;
  child_process& operator=(const child_process&) = delete;
  ~child_process();

  pid_t pid() const { return pid_; }

  /// The next line of standard output that contains `text`, without its newline; lines before it
  /// are passed over. Nothing, if the output ends or the time is up first.
  std::optional<std::string> wait_for_line(std::string_view text = "",
                                           std::chrono::milliseconds timeout = default_timeout);

  void send_signal(int number) const;

  /// Waits until the child has exited and its output has ended. Returns all of that output.
  outcome wait(std::chrono::milliseconds timeout = default_timeout);

private:
  /// Reads what comes before `deadline`, or for a short while at most. False once it has passed.
  bool collect(std::chrono::steady_clock::time_point deadline);
  void kill();

  pid_t pid_ = -1;
  bool reaped_ = false;
  int out_fd_ = -1;
  int err_fd_ = -1;
  std::size_t next_line_ = 0;
  outcome outcome_;
};

/// Runs `command` to its end.
outcome run(std::vector<std::string> command, const child_options& options = {});

/// The lines of `text`, without their newlines.
std::vector<std::string> lines_of(std::string_view text);

} // namespace tutti::test
