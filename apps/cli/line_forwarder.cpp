#include "line_forwarder.hpp"

#include <chrono>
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

/// How long they wait for its writer in all, which may itself be waiting for one of them.
constexpr auto long_line_patience = 3s;

} // namespace

line_forwarder::~line_forwarder() {
  if (thread_.joinable())
    thread_.join();
}

void line_forwarder::add(detail::unique_fd pipe, int destination, std::string label) {
  ::fcntl(pipe.get(), F_SETFL, O_NONBLOCK);
  const std::lock_guard lock{news_};
  added_.push_back({std::move(pipe), destination, std::move(label), {}});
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
  const source launcher{{}, STDERR_FILENO};
  std::vector<pollfd> watched;
  while (!finishing_) {
    const auto words = take_news();
    sources_.remove_if([&](const source& each) { return !each.pipe && &each != mid_line_; });
    watched.assign(1, {news_event_.get(), POLLIN, 0});
    for (const source& each : sources_)
      watched.push_back({each.pipe.get(), POLLIN, 0});
    ::poll(watched.data(), watched.size(), words.empty() ? -1 : 0);
    if (eventfd_t ignored = 0; watched.front().revents != 0)
      ::eventfd_read(news_event_.get(), &ignored);
    auto ready = watched.begin();
    for (source& each : sources_) {
      const auto events = (++ready)->revents;
      if (events != 0)
        serve(each);
      // The unfinished line of a rank that has died comes before the news of its death.
      while ((events & POLLHUP) != 0 && read_some(each)) {
      }
    }
    emit(launcher, words);
  }

  const auto words = take_news() + last_words_;
  // A process outside the job may hold a pipe open, so do not wait for its end.
  for (auto& from : sources_) {
    while (read_some(from)) {
    }
    close(from);
  }
  emit(launcher, words);
  mid_line_ = nullptr;
  done_ = true;
  ::eventfd_write(done_event_, 1);
}

void line_forwarder::serve(source& from) {
  if (read_some(from) && mid_line_ == &from)
    follow_long_line(from);
}

/// Reads once, and forwards what may go. Returns whether there was anything to read.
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

  std::string_view fresh{buffer, static_cast<std::size_t>(got)};
  auto& held = from.unfinished_line;
  if (const auto last = fresh.rfind('\n'); last != fresh.npos) {
    emit(from, std::exchange(held, {}).append(fresh.substr(0, last + 1)));
    fresh.remove_prefix(last + 1);
  }
  held += fresh;
  if (mid_line_ == &from || held.size() > held_line_bytes)
    emit(from, std::exchange(held, {}));
  return true;
}

void line_forwarder::follow_long_line(source& from) {
  steady_clock::duration patience = long_line_patience;
  while (mid_line_ == &from && from.pipe && patience > 0s) {
    if (read_some(from))
      continue;
    pollfd watched{from.pipe.get(), POLLIN, 0};
    const auto start = steady_clock::now();
    if (from.pipe)
      ::poll(&watched, 1, static_cast<int>(patience / 1ms) + 1);
    patience -= steady_clock::now() - start;
  }
}

void line_forwarder::close(source& from) {
  from.pipe = {};
  if (stumps_ == stumps::drop)
    from.unfinished_line.clear();
  emit(from, std::exchange(from.unfinished_line, {}));
  if (mid_line_ == &from && !from.label.empty())
    emit(from, "\n");
}

/// A newline is added only where two sources' text would run together, so the output of a lone
/// writer passes unchanged, be it binary.
void line_forwarder::emit(const source& from, std::string_view text) {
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
