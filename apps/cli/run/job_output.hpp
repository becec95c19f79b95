#pragma once

#include "apps/cli/process/line_forwarder.hpp"
#include "apps/cli/ranks/rank_spawner.hpp"

#include <fmt/format.h>

#include <optional>

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

namespace tutti::cli {

/// Forwards what the ranks write to our standard streams, and their events to the trace file.
class job_output {
public:
  explicit job_output(const job& what)
      : job_(what), event_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)), out_(event_.get()),
        err_(event_.get()) {}

  /// Opens the trace file. Call it before any rank starts.
  result<void> open() {
    if (!event_)
      return detail::os_failure("start the job");
    if (job_.trace.empty())
      return {};
    trace_file_ = detail::unique_fd{
        ::open(job_.trace.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)};
    if (!trace_file_ || !write_to_trace(trace_opening))
      return trace_failure(errno);
    // A host that is lost can leave half an event.
    trace_.emplace(event_.get(), line_forwarder::partial_lines::drop);
    return {};
  }

  /// Starts the forwarders' threads. Call it once all ranks have started.
  result<void> start() {
    return out_.start().and_then([this] { return err_.start(); }).and_then([this] {
      return trace_ ? trace_->start() : result<void>{};
    });
  }

  void add(int rank, rank_output pipes) {
    // Two threads that write to one file would cut into each other's lines.
    auto& for_stdout = same_file(STDOUT_FILENO, STDERR_FILENO) ? err_ : out_;
    const auto label = job_.label ? fmt::format("[{}] ", rank) : "";
    for_stdout.add(std::move(pipes.out), STDOUT_FILENO, label);
    err_.add(std::move(pipes.err), STDERR_FILENO, label);
    if (trace_)
      trace_->add(std::move(pipes.trace), trace_file_.get(), "");
  }

  /// The forwarder for standard error.
  line_forwarder& errors() { return err_; }

  /// Forwards what the pipes hold by now, and then `last_message`. Call it once.
  void finish(std::string last_message) {
    out_.finish();
    err_.finish(std::move(last_message));
    if (trace_)
      trace_->finish();
  }

  /// Becomes readable when `done` may have changed, and must then be read.
  int event() const { return event_.get(); }
  bool done() const { return out_.done() && err_.done() && (!trace_ || trace_->done()); }

  /// Once done: whether all was written, or its reader has left.
  result<void> close() {
    if (trace_ && trace_->write_error() != 0)
      return trace_failure(trace_->write_error());
    if (trace_ && !write_to_trace(trace_closing))
      return trace_failure(errno);
    for (const int number : {out_.write_error(), err_.write_error()})
      if (number != 0 && number != EPIPE)
        return detail::os_failure("write the ranks' output", number);
    return {};
  }

private:
  // The ranks write events, a line each and with a comma after it. These make a JSON array of them.
  static constexpr std::string_view trace_opening = "[\n";
  static constexpr std::string_view trace_closing =
      R"({"ph":"M","name":"process_sort_index","pid":0,"args":{"sort_index":0}})"
      "\n]\n";

  static bool same_file(int one, int other) {
    struct stat a{}, b{};
    return ::fstat(one, &a) == 0 && ::fstat(other, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
  }

  tl::unexpected<error> trace_failure(int number) const {
    return detail::os_failure(("write the trace to " + job_.trace).c_str(), number);
  }

  bool write_to_trace(std::string_view text) const {
    errno = ENOSPC; // What a short write means.
    return ::write(trace_file_.get(), text.data(), text.size()) == std::ssize(text);
  }

  const job& job_;
  detail::unique_fd event_;
  detail::unique_fd trace_file_;
  line_forwarder out_;
  line_forwarder err_;
  std::optional<line_forwarder> trace_;
};

} // namespace tutti::cli
