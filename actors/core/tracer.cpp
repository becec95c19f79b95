#include "actors/core/tracer.hpp"

#include "actors/core/default_log.hpp"
#include "runtime/base/failure.hpp"
#include "runtime/base/printable.hpp"
#include "runtime/base/waiting.hpp"

#include <climits>
#include <fmt/format.h>

#include <algorithm>

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

namespace tutti::detail {

namespace {

/// How long events stay buffered, which is the most that a process loses by dying.
constexpr duration longest_unwritten = std::chrono::milliseconds{10};

/// How long a full pipe holds up the poller, before events are dropped instead.
constexpr std::chrono::milliseconds longest_pipe_wait{500};

/// Viewers read microseconds as doubles, which would be too coarse if they counted from 1970.
constexpr std::chrono::sys_days trace_epoch{std::chrono::year{2024} / 1 / 1};

/// Gives both ends the same ID for an arrow, and no two arrows the same but by a chance of 2^-64.
std::uint64_t arrow_id(process_id from, process_id to, std::size_t poller, std::uint64_t number) {
  const auto mix = [](std::uint64_t bits) {
    bits = (bits ^ bits >> 32) * 0x9e37'79b9'7f4a'7c15;
    return bits ^ bits >> 29;
  };
  return mix(mix(mix(number_of(from) << 32 | number_of(to)) + poller + 1)) + number;
}

std::string read_at(const unique_fd& file, off_t offset, std::size_t size) {
  std::string text(size, '\0');
  text.resize(std::max<ssize_t>(::pread(file.get(), text.data(), size, offset), 0));
  return text;
}

// Any number of processes append to one file, so nobody can write its closing bracket.
result<unique_fd> open_trace_file(const std::string& path) {
  const auto opening = fmt::format("open the trace '{}'", path);
  unique_fd file{::open(path.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666)};
  struct stat facts{};
  if (!file || ::flock(file.get(), LOCK_EX) != 0 || ::fstat(file.get(), &facts) != 0)
    return os_failure(opening.c_str());
  constexpr std::string_view start = "[\n{\"ph\":\"M\",\"name\":\"tutti_trace\"";
  if (!S_ISREG(facts.st_mode) || !start.starts_with(read_at(file, 0, start.size())) ||
      read_at(file, facts.st_size - 2, 2) == "]\n")
    return failure(errc::invalid_setting, opening,
                   "it is not a trace that can be added to; remove it, or name another file");
  if (const int failed = facts.st_size == 0 ? write_without_signals(file.get(), "[\n") : 0)
    return os_failure(opening.c_str(), failed);
  ::flock(file.get(), LOCK_UN);
  return file;
}

} // namespace

result<unique_fd> tracer::find_output(config& values) {
  if (values.trace_fd < 0 && !values.trace.empty()) {
    auto file = open_trace_file(values.trace);
    values.trace_fd = file ? file->get() : -1;
    return file;
  }
  values.trace.clear();
  if (struct stat file{};
      values.trace_fd < 0 || (::fstat(values.trace_fd, &file) == 0 && S_ISFIFO(file.st_mode) &&
                              (::fcntl(values.trace_fd, F_GETFL) & O_ACCMODE) != O_RDONLY))
    return unique_fd{};
  return failure(errc::invalid_setting, "start a node",
                 fmt::format("the setting trace_fd is {}, which is not the writing end of a pipe",
                             values.trace_fd));
}

std::unique_ptr<tracer> tracer::open(const config& values, poller& loop, const directory& peers,
                                     process_id self, std::size_t poller_index) {
  if (values.trace_fd < 0)
    return nullptr;
  auto made = std::make_unique<tracer>(unique_fd{::fcntl(values.trace_fd, F_DUPFD_CLOEXEC, 3)},
                                       loop, self, poller_index);
  made->reports_failure_ = !values.trace.empty();
  auto name = peers.describe(self);
  if (incarnation_of(self) != 0)
    name += fmt::format(", incarnation {}", incarnation_of(self));
  const auto describe = [&](const char* what, const std::string& details) {
    made->add('M', what, made->now(), fmt::format(R"("args":{{{}}})", details));
  };
  describe("tutti_trace", fmt::format(R"("version":{})", format_version));
  describe("process_name", fmt::format(R"("name":{})", json_string(name)));
  describe("process_sort_index", fmt::format(R"("sort_index":{})", rank_of(self)));
  describe("thread_name", fmt::format(R"("name":"poller {}")", poller_index));
  made->flush();
  return made;
}

// Viewers take process 0 for the kernel, and expect no thread's number twice.
tracer::tracer(unique_fd output, poller& loop, process_id self, std::size_t poller_index)
    : output_(std::move(output)), loop_(loop), self_(self), poller_index_(poller_index),
      place_(fmt::format(R"("pid":{},"tid":{})", number_of(self) + 1,
                         number_of(self) + 1 + (poller_index << 24))) {
  ::fcntl(output_.get(), F_SETFL, O_NONBLOCK | O_APPEND);
  // The two clocks are not read at one instant. The smallest of a few differences is the most
  // exact.
  for (int i = 0; i < 8; ++i) {
    const duration steady = loop.now().time_since_epoch();
    const duration shift = std::chrono::system_clock::now() - trace_epoch - steady;
    shift_ = std::min(shift_, shift);
  }
}

void tracer::arrow(const arrow_end& end, std::string_view name, std::string_view details) {
  const auto id = end.outgoing ? arrow_id(self_, end.peer, poller_index_, end.number)
                               : arrow_id(end.peer, self_, poller_index_, end.number);
  add('X', name, end.when,
      fmt::format(
          R"("cat":"message","dur":0,"bind_id":"{:#x}","flow_{}":true,"args":{{"{}":{},{}}})", id,
          end.outgoing ? "out" : "in", end.outgoing ? "to" : "from", rank_of(end.peer), details));
}

void tracer::begin_span(const void* subject, std::string_view name, std::string_view details) {
  add('b', name, now(),
      fmt::format(R"("cat":"stage","id2":{{"local":"{}"}},"args":{{{}}})", subject, details));
}

void tracer::end_span(const void* subject, std::string_view name) {
  add('e', name, now(), fmt::format(R"("cat":"stage","id2":{{"local":"{}"}})", subject));
}

void tracer::add(char phase, std::string_view name, duration when, std::string_view rest) {
  const auto ns = std::max(when, duration::zero()).count();
  line_.clear();
  fmt::format_to(std::back_inserter(line_),
                 "{{\"ph\":\"{}\",\"name\":\"{}\",\"ts\":{}.{:03},{},{}}},\n", phase, name,
                 ns / 1000, ns % 1000, place_, rest);
  // A pipe takes this much whole or not at all, so nobody's death leaves half a line.
  if (unwritten_.size() + line_.size() > PIPE_BUF)
    flush();
  if (unwritten_.empty())
    loop_.start(flush_due_, longest_unwritten);
  unwritten_ += line_;
}

void tracer::flush() {
  flush_due_.stop();
  if (unwritten_.empty())
    return;
  if (lost_ != 0 &&
      write(fmt::format(
          "{{\"ph\":\"i\",\"name\":\"events lost\",\"ts\":{},{},\"args\":{{\"count\":{}}}}},\n",
          now().count() / 1000, place_, lost_)))
    lost_ = 0;
  if (lost_ != 0 || !write(unwritten_))
    lost_ += std::ranges::count(unwritten_, '\n');
  unwritten_.clear();
}

// The pollers share the pipe, so another may take the room that one has waited for.
bool tracer::write(std::string_view lines) {
  using std::chrono::steady_clock;
  const auto limit = steady_clock::now() + (lost_ == 0 ? longest_pipe_wait : duration::zero());
  for (;;) {
    const int failed = write_without_signals(output_.get(), lines);
    const duration left = limit - steady_clock::now();
    if (failed != 0 && std::exchange(reports_failure_, false))
      log_to_standard_error(warning_kind::other,
                            fmt::format("tutti: rank {}: events of the trace are lost: {}",
                                        rank_of(self_), errno_text(failed)));
    if (failed != EAGAIN || left <= duration::zero())
      return failed == 0;
    becomes_ready(output_.get(), POLLOUT, left);
  }
}

} // namespace tutti::detail
