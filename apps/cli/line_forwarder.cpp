#include "apps/cli/line_forwarder.hpp"

#include <algorithm>
#include <system_error>
#include <vector>

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

namespace tutti::cli {
namespace {

using namespace std::chrono_literals;
using std::chrono::steady_clock;

constexpr std::size_t read_bytes = 64 << 10;

/// A longer line is not kept until its end. It is copied as it comes, while other sources wait.
constexpr std::size_t held_line_bytes = 1 << 20;

/// A line that has not ended by then is shown as far as it goes, since it may be a prompt.
constexpr auto prompt_delay = 20ms;

/// How long other sources wait in all for the writer of an unfinished line, which may itself be
/// waiting for one of them, or for the user.
constexpr std::chrono::milliseconds line_patience = 3s;
constexpr std::chrono::milliseconds terminal_patience = 250ms;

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
  ::fcntl(pipe.get(), F_SETFL, O_NONBLOCK);
  const std::lock_guard lock{news_};
  added_.push_back({std::move(pipe), destination, std::move(label), {}});
  if (::isatty(destination) != 0)
    shows_on_terminal_ = true;
  wake();
}

void line_forwarder::say(const std::string& line) {
  const std::lock_guard lock{news_};
  said_ += line;
  wake();
}

result<void> line_forwarder::start() {
  news_event_ = detail::unique_fd{::eventfd(0, EFD_CLOEXEC)};
  if (!news_event_)
    return detail::os_failure("forward the output");
  try {
    thread_ = std::thread{[this] { run(); }};
  } catch (const std::system_error& why) {
    return detail::os_failure("forward the output", why.code().value());
  }
  return {};
}

void line_forwarder::finish(std::string last_words) {
  last_words_ = std::move(last_words);
  finishing_ = true;
  wake();
}

void line_forwarder::wake() {
  if (news_event_)
    ::eventfd_write(news_event_.get(), 1);
}

/// Takes in the new sources, and returns what there is to say.
std::string line_forwarder::take_news() {
  const std::lock_guard lock{news_};
  if (write_error_ != 0)
    added_.clear();
  sources_.splice(sources_.end(), added_);
  return std::exchange(said_, {});
}

void line_forwarder::run() {
  while (!finishing_) {
    wait_and_read();
    forward_all();
  }

  // A process outside the job may hold a pipe open, so do not wait for its end.
  const auto words = take_news() + last_words_;
  if (mid_line_ != nullptr)
    drain(*mid_line_);
  for (source& each : sources_)
    drain(each);
  emit(launcher_, launcher_.held + words);
  mid_line_ = nullptr;
  done_ = true;
  ::eventfd_write(done_event_, 1);
}

void line_forwarder::wait_and_read() {
  const auto words = take_news();
  sources_.remove_if(
      [&](const source& each) { return !each.pipe && each.held.empty() && &each != mid_line_; });
  const auto start = steady_clock::now();
  const bool held_up = others_wait();
  auto limit =
      held_up ? std::max<steady_clock::duration>(patience() - waited_, 0s) : time_to_wait(start);
  if (!words.empty())
    limit = 0s;
  std::vector<pollfd> watched{{news_event_.get(), POLLIN, 0}};
  for (const source& each : sources_)
    watched.push_back({each.held.size() > held_line_bytes ? -1 : each.pipe.get(), POLLIN, 0});
  ::poll(watched.data(), watched.size(),
         limit ? static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(*limit).count())
               : -1);
  // Time that we spend writing does not count against the line's writer.
  if (held_up)
    waited_ += steady_clock::now() - start;

  if (eventfd_t ignored = 0; watched.front().revents != 0)
    ::eventfd_read(news_event_.get(), &ignored);
  auto ready = watched.begin();
  for (source& each : sources_) {
    const auto events = (++ready)->revents;
    // The unfinished line of a rank that has died comes before the news of its death.
    while (events != 0 && read_some(each) && (events & POLLHUP) != 0 &&
           each.held.size() <= held_line_bytes) {
    }
  }
  launcher_.held += words;
  launcher_.whole = launcher_.held.size();
}

/// Nothing, if only input can bring work.
std::optional<steady_clock::duration> line_forwarder::time_to_wait(time_point now) const {
  if (line_is_open() && !shows_on_terminal_)
    return {};
  auto first = time_point::max();
  for (const source& each : sources_)
    first =
        std::min(first, each.whole != 0 || each.held.size() > held_line_bytes ? now : each.show_at);
  if (first == time_point::max())
    return {};
  return std::max<steady_clock::duration>(first - now, 0s);
}

steady_clock::duration line_forwarder::patience() const {
  return shows_on_terminal_ ? terminal_patience : line_patience;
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
  if (line_is_open() && waited_ < patience())
    return;
  waited_ = {};
  for (source& each : sources_)
    forward_lines(each);
  forward_lines(launcher_);

  // The oldest goes first, so that a rank which prints dots cannot hide another's prompt.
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
  end_labelled_line(from);
}

void line_forwarder::forward_rest(source& from) {
  from.whole = from.held.size();
  from.show_at = time_point::max();
  forward_lines(from);
}

void line_forwarder::end_labelled_line(source& from) {
  if (mid_line_ == &from && !from.pipe && !from.label.empty())
    emit(from, "\n");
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
  char buffer[read_bytes];
  const auto got = ::read(from.pipe.get(), buffer, sizeof buffer);
  if (got <= 0) {
    if (got == 0 || errno != EAGAIN)
      close(from);
    return false;
  }

  const std::string_view fresh{buffer, static_cast<std::size_t>(got)};
  if (const auto last = fresh.rfind('\n'); last != fresh.npos) {
    from.whole = from.held.size() + last + 1;
    from.show_at = time_point::max();
  }
  from.held += fresh;
  if (stumps_ == stumps::drop || is_full_buffer(fresh.size()))
    from.show_at = time_point::max();
  else if (from.whole != from.held.size())
    from.show_at = std::min(from.show_at, steady_clock::now() + prompt_delay);
  return true;
}

void line_forwarder::close(source& from) {
  from.pipe = {};
  from.show_at = time_point::max();
  if (stumps_ == stumps::drop)
    from.held.resize(from.whole);
  from.whole = from.held.size();
}

/// A newline is added only where two sources' text would run together, so the output of a lone
/// writer passes unchanged, be it binary.
void line_forwarder::emit(source& from, std::string_view text) {
  if (text.empty())
    return;
  if (mid_line_ != nullptr && mid_line_ != &from)
    write(std::exchange(mid_line_, nullptr)->destination, "\n");
  const bool continues_line = mid_line_ != nullptr;
  mid_line_ = text.back() == '\n' ? nullptr : &from;
  if (from.label.empty()) {
    write(from.destination, text);
    return;
  }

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
      pollfd watched{destination, POLLOUT, 0};
      ::poll(&watched, 1, -1);
    } else if (errno != EINTR) {
      // The ranks learn of it as in a pipeline, by SIGPIPE.
      write_error_ = errno;
      for (auto& each : sources_)
        each.pipe = {};
    }
  }
}

} // namespace tutti::cli
