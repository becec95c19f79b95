#pragma once

#include "os.hpp"

#include <atomic>
#include <list>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>

namespace tutti::cli {

/// Copies whole lines from many pipes to one file. It has a thread of its own, whose writes block:
/// a slow reader holds up the ranks, as in a pipeline, but never the supervisor.
class line_forwarder {
public:
  /// What becomes of a source's last line if it has no newline.
  enum class stumps { forward, drop };

  /// `done` is an eventfd to which the thread adds when it ends.
  explicit line_forwarder(int done, stumps policy = stumps::forward)
      : stumps_(policy), done_event_(done) {}

  /// Waits for the thread, so call `finish` first.
  ~line_forwarder();

  /// Lines from `pipe` go to `destination`, each behind `label`.
  void add(detail::unique_fd pipe, int destination, std::string label);

  /// Writes a line of the launcher's own to standard error, after what the pipes hold by now.
  void say(const std::string& line);

  result<void> start();

  /// Asks the thread to forward what the pipes hold by now, write `last_words` to standard error,
  /// and end. Call it once.
  void finish(std::string last_words = {});

  bool done() const { return done_; }

  /// Once done: the `errno` of a write that failed, or 0.
  int write_error() const { return write_error_; }

private:
  struct source {
    detail::unique_fd pipe;
    int destination;
    std::string label;
    std::string unfinished_line;
  };

  void run();
  std::string take_news();
  void wake();
  void serve(source& from);
  bool read_some(source& from);
  void follow_long_line(source& from);
  void close(source& from);
  void emit(const source& from, std::string_view text);
  void write(int destination, std::string_view text);

  stumps stumps_;
  std::list<source> sources_;
  /// The source whose line the output ends in the middle of.
  const source* mid_line_ = nullptr;
  int write_error_ = 0;

  int done_event_;
  detail::unique_fd news_event_;
  /// Guards the two that follow, which the thread has yet to take.
  std::mutex news_;
  std::list<source> added_;
  std::string said_;
  std::string last_words_;
  std::atomic<bool> finishing_ = false;
  std::atomic<bool> done_ = false;
  std::thread thread_;
};

} // namespace tutti::cli
