#pragma once

#include "runtime/base/os.hpp"

#include <atomic>
#include <chrono>
#include <list>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>

#include <unistd.h>

namespace tutti::cli {

/// Copies lines from many pipes to one file, and never mixes two. A line that is slow to end is
/// shown as far as it goes, and the other sources then wait for a while. One thread calls the
/// methods. The writes block, on a thread of the forwarder's own: a slow reader holds up the ranks,
/// as in a pipeline, but never the supervisor.
class line_forwarder {
public:
  /// What becomes of a source's last line if it has no newline.
  enum class partial_lines { forward, drop };

  /// `done` is an eventfd, which the thread signals when it ends.
  explicit line_forwarder(int done, partial_lines policy = partial_lines::forward)
      : partial_lines_(policy), done_event_(done) {}

  /// Waits for the thread, so call `finish` first.
  ~line_forwarder();

  /// Lines from `pipe` go to `destination`, each behind `label`.
  void add(detail::unique_fd pipe, int destination, std::string label);

  /// Writes a line of the launcher's own to standard error, after what the pipes hold by now.
  void add_message(const std::string& line);

  result<void> start();

  /// Asks the thread to forward what the pipes hold by now, write `last_message` to standard error,
  /// and end. Call it once.
  void finish(std::string last_message = {});

  bool done() const { return done_; }

  /// Once done: the `errno` of a write that failed, or 0.
  int write_error() const { return write_error_; }

private:
  using time_point = std::chrono::steady_clock::time_point;

  struct source {
    detail::unique_fd pipe;
    int destination;
    std::string label;
    /// The text that has yet to be written, and how many of its bytes are whole lines.
    std::string held;
    std::size_t whole = 0;
    /// When to write the unfinished line at the end of `held`.
    time_point show_at = time_point::max();
  };

  void run();
  std::string take_queued();
  void wake();
  void wait_and_read();
  time_point next_due(time_point now) const;
  std::chrono::steady_clock::duration hold_limit() const;
  bool line_is_open() const;
  bool others_wait() const;
  void forward_all();
  void forward_lines(source& from);
  void forward_rest(source& from);
  void drain(source& from);
  bool read_some(source& from);
  void close(source& from);
  void emit(source& from, std::string_view text);
  void write(int destination, std::string_view text);

  partial_lines partial_lines_;
  std::list<source> sources_;
  /// The source whose line the output ends in the middle of.
  source* mid_line_ = nullptr;
  /// How long the other sources have waited for that line to end.
  std::chrono::steady_clock::duration waited_{};
  /// Holds the launcher's own messages.
  source launcher_{{}, STDERR_FILENO};
  std::atomic<bool> shows_on_terminal_ = false;
  int write_error_ = 0;

  int done_event_;
  detail::unique_fd wake_event_;
  /// Guards the sources and messages that the thread has yet to take.
  std::mutex mutex_;
  std::list<source> queued_sources_;
  std::string queued_messages_;
  std::string last_message_;
  std::atomic<bool> finishing_ = false;
  std::atomic<bool> done_ = false;
  std::thread thread_;
};

} // namespace tutti::cli
