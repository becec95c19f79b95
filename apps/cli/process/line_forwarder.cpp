#include "apps/cli/process/line_forwarder.hpp"

#include "apps/cli/process/event_loop.hpp"
#include "apps/cli/process/pipes.hpp"
#include "runtime/base/waiting.hpp"

#include <algorithm>
#include <system_error>

#include <poll.h>
#include <sys/eventfd.h>

namespace tutti::cli {
namespace {

using namespace std::chrono_literals;
using std::chrono::steady_clock;

/// A longer line is not kept until its end. It is copied as it comes, while other sources wait.
constexpr std::size_t held_line_bytes = 1 << 20;

/// A line that has not ended by then is shown as far as it goes, since it may be a prompt.
constexpr auto prompt_delay = 20ms;

/// How long other sources wait in all for the writer of an unfinished line, which may itself be
/// waiting for one of them, or for the user.
constexpr std::chrono::milliseconds file_hold_limit = 3s;
constexpr std::chrono::milliseconds terminal_hold_limit = 250ms;

/// C's and C++'s streams write these sizes when their buffers fill. The line that ends such a block
/// is no prompt, and its rest may be long in coming.
bool is_full_buffer(std::size_t bytes) {
  return bytes % 4096 == 0 || bytes % 8191 == 0;
}

} // namespace

line_forwarder::~line_forwarder() {
  if (thread_.joinable())
    thread_.join();
}

void line_forwarder::add(detail::unique_fd pipe, int destination, std::string label) {
  const std::lock_guard lock{mutex_};
  queued_sources_.push_back({non_blocking(std::move(pipe)), destination, std::move(label), {}});
  if (::isatty(destination) != 0)
    shows_on_terminal_ = true;
  wake();
}

void line_forwarder::add_message(const std::string& line) {
  const std::lock_guard lock{mutex_};
  queued_messages_ += line;
  wake();
}

result<void> line_forwarder::start() {
  wake_event_ = detail::unique_fd{::eventfd(0, EFD_CLOEXEC)};
  if (!wake_event_)
    return detail::os_failure("forward the output");
  try {
    thread_ = std::thread{[this] { run(); }};
  } catch (const std::system_error& why) {
    return detail::os_failure("forward the output", why.code().value());
  }
  return {};
}

void line_forwarder::finish(std::string last_message) {
  last_message_ = std::move(last_message);
  finishing_ = true;
  wake();
}

void line_forwarder::wake() {
  if (wake_event_)
    ::eventfd_write(wake_event_.get(), 1);
}

/// Takes over the queued sources, and returns the queued messages.
std::string line_forwarder::take_queued() {
  const std::lock_guard lock{mutex_};
  if (write_error_ != 0)
    queued_sources_.clear();
  sources_.splice(sources_.end(), queued_sources_);
  return std::exchange(queued_messages_, {});
}

void line_forwarder::run() {
  while (!finishing_) {
    wait_and_read();
    forward_all();
  }

  // A process outside the job may hold a pipe open, so do not wait for its end.
  const auto messages = take_queued() + last_message_;
  if (mid_line_ != nullptr)
    drain(*mid_line_);
  for (source& each : sources_)
    drain(each);
  emit(launcher_, launcher_.held + messages);
  mid_line_ = nullptr;
  done_ = true;
  ::eventfd_write(done_event_, 1);
}

void line_forwarder::wait_and_read() {
  const auto messages = take_queued();
  sources_.remove_if(
      [&](const source& each) { return !each.pipe && each.held.empty() && &each != mid_line_; });
  const auto start = steady_clock::now();
  const bool held_up = others_wait();
  event_loop loop;
  loop.wake_at(!messages.empty() ? start
               : held_up         ? start + hold_limit() - waited_
                                 : next_due(start));
  std::size_t slot = loop.watch(wake_event_.get(), POLLIN);
  for (const source& each : sources_)
    loop.watch(each.held.size() > held_line_bytes ? -1 : each.pipe.get(), POLLIN);
  loop.wait();
  // Time that we spend writing does not count against the line's writer.
  if (held_up)
    waited_ += steady_clock::now() - start;

  if (eventfd_t ignored = 0; loop.events_at(slot) != 0)
    ::eventfd_read(wake_event_.get(), &ignored);
  for (source& each : sources_) {
    const int events = loop.events_at(++slot);
    // The unfinished line of a rank that has died comes before the message about its death.
    while (events != 0 && read_some(each) && (events & POLLHUP) != 0 &&
           each.held.size() <= held_line_bytes) {
    }
  }
  launcher_.held += messages;
  launcher_.whole = launcher_.held.size();
}

/// When held text is next due to be shown. It is `max` if only new input can bring work.
steady_clock::time_point line_forwarder::next_due(time_point now) const {
  auto first = time_point::max();
  if (line_is_open() && !shows_on_terminal_)
    return first;
  for (const source& each : sources_)
    first =
        std::min(first, each.whole != 0 || each.held.size() > held_line_bytes ? now : each.show_at);
  return first;
}

steady_clock::duration line_forwarder::hold_limit() const {
  return shows_on_terminal_ ? terminal_hold_limit : file_hold_limit;
}

bool line_forwarder::line_is_open() const {
  return mid_line_ != nullptr && mid_line_->pipe;
}

/// Only on a terminal is one unfinished line a reason to break another.
bool line_forwarder::others_wait() const {
  const auto waits = [&, now = steady_clock::now()](const source& each) {
    return &each != mid_line_ && (each.whole != 0 || each.held.size() > held_line_bytes ||
                                  (shows_on_terminal_ && each.show_at <= now));
  };
  return line_is_open() && (waits(launcher_) || std::ranges::any_of(sources_, waits));
}

void line_forwarder::forward_all() {
  source* const begun = mid_line_;
  if (begun != nullptr && begun->whole != 0)
    forward_lines(*begun);
  else if (begun != nullptr)
    forward_rest(*begun);
  if (line_is_open() && waited_ < hold_limit())
    return;
  waited_ = {};
  for (source& each : sources_)
    forward_lines(each);
  forward_lines(launcher_);

  // The oldest unfinished line goes first, so that a rank which prints dots cannot hide another's
  // prompt.
  const auto next = std::ranges::min_element(sources_, {}, [](const source& each) {
    return each.held.size() > held_line_bytes ? time_point::min() : each.show_at;
  });
  if (next != sources_.end() &&
      (next->held.size() > held_line_bytes || next->show_at <= steady_clock::now()))
    forward_rest(*next);
}

void line_forwarder::forward_lines(source& from) {
  emit(from, std::string_view{from.held}.substr(0, from.whole));
  from.held.erase(0, std::exchange(from.whole, 0));
  if (from.held.empty())
    from.held.shrink_to_fit();
  if (mid_line_ == &from && !from.pipe && !from.label.empty())
    emit(from, "\n");
}

void line_forwarder::forward_rest(source& from) {
  from.whole = from.held.size();
  from.show_at = time_point::max();
  forward_lines(from);
}

void line_forwarder::drain(source& from) {
  while (read_some(from)) {
    forward_lines(from);
    if (from.held.size() > held_line_bytes)
      forward_rest(from);
  }
  close(from);
  forward_lines(from);
}

/// Reads once. Returns whether there was anything to read.
bool line_forwarder::read_some(source& from) {
  if (!from.pipe)
    return false;
  read_buffer buffer;
  const auto fresh = read_available(from.pipe, buffer);
  if (!from.pipe)
    close(from);
  if (fresh.empty())
    return false;

  if (const auto last = fresh.rfind('\n'); last != fresh.npos) {
    from.whole = from.held.size() + last + 1;
    from.show_at = time_point::max();
  }
  from.held += fresh;
  if (partial_lines_ == partial_lines::drop || is_full_buffer(fresh.size()))
    from.show_at = time_point::max();
  else if (from.whole != from.held.size())
    from.show_at = std::min(from.show_at, steady_clock::now() + prompt_delay);
  return true;
}

void line_forwarder::close(source& from) {
  from.pipe = {};
  from.show_at = time_point::max();
  if (partial_lines_ == partial_lines::drop)
    from.held.resize(from.whole);
  from.whole = from.held.size();
}

/// A newline is added only where two sources' text would run together, so the output of a lone
/// writer passes unchanged, even if it is binary.
void line_forwarder::emit(source& from, std::string_view text) {
  if (text.empty())
    return;
  if (mid_line_ != nullptr && mid_line_ != &from)
    write(std::exchange(mid_line_, nullptr)->destination, "\n");
  const bool continues_line = mid_line_ != nullptr;
  mid_line_ = text.back() == '\n' ? nullptr : &from;
  if (from.label.empty())
    return write(from.destination, text);

  std::string labelled;
  while (!text.empty()) {
    if (!labelled.empty() || !continues_line)
      labelled += from.label;
    const auto length = std::min(text.find('\n'), text.size() - 1) + 1;
    labelled += text.substr(0, length);
    text.remove_prefix(length);
  }
  write(from.destination, labelled);
}

void line_forwarder::write(int destination, std::string_view text) {
  while (!text.empty() && write_error_ == 0) {
    if (const auto sent = ::write(destination, text.data(), text.size()); sent >= 0) {
      text.remove_prefix(sent);
    } else if (errno == EAGAIN) { // Whoever shares the file with us has made it non-blocking.
      detail::becomes_ready(destination, POLLOUT, detail::duration::max());
    } else if (errno != EINTR) {
      // The ranks learn of the error as in a pipeline, by SIGPIPE.
      write_error_ = errno;
      for (auto& each : sources_)
        each.pipe = {};
    }
  }
}

} // namespace tutti::cli
