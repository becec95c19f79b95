#include "apps/cli/run/job_output.hpp"

#include <fmt/format.h>

#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

namespace tutti::cli {
namespace {

// The ranks write events, a line each and with a comma after it. These make a JSON array of them.
constexpr std::string_view trace_opening = "[\n";
constexpr std::string_view trace_closing =
    R"({"ph":"M","name":"process_sort_index","pid":0,"args":{"sort_index":0}})"
    "\n]\n";

bool same_file(int one, int other) {
  struct stat a{}, b{};
  return ::fstat(one, &a) == 0 && ::fstat(other, &b) == 0 && a.st_dev == b.st_dev &&
         a.st_ino == b.st_ino;
}

tl::unexpected<error> trace_failure(const job& what, int number) {
  return detail::os_failure(("write the trace to " + what.trace).c_str(), number);
}

} // namespace

job_output::job_output(const job& what)
    : job_(what), event_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)), out_(event_.get()),
      err_(event_.get()) {}

result<void> job_output::open() {
  if (!event_)
    return detail::os_failure("start the job");
  if (job_.trace.empty())
    return {};
  trace_file_ =
      detail::unique_fd{::open(job_.trace.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666)};
  if (!trace_file_ || !write_to_trace(trace_opening))
    return trace_failure(job_, errno);
  // A host that is lost can leave half an event.
  trace_.emplace(event_.get(), line_forwarder::partial_lines::drop);
  return {};
}

result<void> job_output::start() {
  return out_.start().and_then([this] { return err_.start(); }).and_then([this] {
    return trace_ ? trace_->start() : result<void>{};
  });
}

void job_output::add(int rank, rank_output pipes) {
  // Two threads that write to one file would cut into each other's lines.
  auto& for_stdout = same_file(STDOUT_FILENO, STDERR_FILENO) ? err_ : out_;
  const auto label = job_.label ? fmt::format("[{}] ", rank) : "";
  for_stdout.add(std::move(pipes.out), STDOUT_FILENO, label);
  err_.add(std::move(pipes.err), STDERR_FILENO, label);
  if (trace_)
    trace_->add(std::move(pipes.trace), trace_file_.get(), "");
}

void job_output::finish(std::string last_message) {
  out_.finish();
  err_.finish(std::move(last_message));
  if (trace_)
    trace_->finish();
}

result<void> job_output::close() {
  if (trace_ && trace_->write_error() != 0)
    return trace_failure(job_, trace_->write_error());
  if (trace_ && !write_to_trace(trace_closing))
    return trace_failure(job_, errno);
  for (const int number : {out_.write_error(), err_.write_error()})
    if (number != 0 && number != EPIPE)
      return detail::os_failure("write the ranks' output", number);
  return {};
}

bool job_output::write_to_trace(std::string_view text) const {
  errno = ENOSPC; // What a short write means.
  return ::write(trace_file_.get(), text.data(), text.size()) == std::ssize(text);
}

} // namespace tutti::cli
