#include "support/child_process.hpp"

#include <algorithm>
#include <csignal>
#include <system_error>

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

namespace tutti::test {
namespace {

using std::chrono::steady_clock;

template <class T>
T checked(T returned, const char* call) {
  if (returned < 0)
    throw std::system_error{errno, std::system_category(), call};
  return returned;
}

std::vector<std::string> environment_with(const std::map<std::string, std::string>& extra) {
  std::vector<std::string> entries;
  for (char** each = environ; *each != nullptr; ++each) {
    const std::string entry = *each;
    if (!entry.starts_with("TUTTI_") && !extra.contains(entry.substr(0, entry.find('='))))
      entries.push_back(entry);
  }
  for (const auto& [name, value] : extra)
    entries.push_back(name + '=' + value);
  return entries;
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  for (auto& word : words)
    pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

void read_into(std::string& text, int& fd) {
  char buffer[64 << 10];
  if (const auto got = ::read(fd, buffer, sizeof buffer); got > 0) {
    text.append(buffer, got);
  } else if (got == 0 || errno != EINTR) {
    ::close(fd);
    fd = -1;
  }
}

} // namespace

child_process::child_process(std::vector<std::string> command, const child_options& options) {
  auto environment = environment_with(options.environment);
  const auto variables = pointers_to(environment);
  const auto words = pointers_to(command);

  const int in = checked(::memfd_create("input", MFD_CLOEXEC), "memfd_create");
  checked(::pwrite(in, options.input.data(), options.input.size(), 0), "pwrite");
  int out[2], err[2];
  checked(::pipe2(out, O_CLOEXEC), "pipe2");
  checked(::pipe2(err, O_CLOEXEC), "pipe2");

  pid_ = checked(::fork(), "fork");
  if (pid_ == 0) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    ::dup2(in, STDIN_FILENO);
    ::dup2(out[1], STDOUT_FILENO);
    ::dup2(err[1], STDERR_FILENO);
    // Whatever runs the tests may have been started with some signals ignored.
    for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGPIPE})
      ::signal(number, SIG_DFL);
    ::execvpe(words.front(), words.data(), variables.data());
    ::_exit(127);
  }
  for (const int fd : {in, out[1], err[1]})
    ::close(fd);
  out_fd_ = out[0];
  err_fd_ = err[0];
}

child_process::~child_process() {
  kill();
  for (const int fd : {out_fd_, err_fd_})
    if (fd >= 0)
      ::close(fd);
}

std::optional<std::string> child_process::wait_for_line(std::string_view text,
                                                        std::chrono::milliseconds timeout) {
  const auto deadline = steady_clock::now() + timeout;
  for (;;) {
    if (const auto end = outcome_.out.find('\n', next_line_); end != std::string::npos) {
      auto line = outcome_.out.substr(next_line_, end - next_line_);
      next_line_ = end + 1;
      if (line.find(text) != std::string::npos)
        return line;
    } else if (out_fd_ < 0 || !collect(deadline)) {
      return {};
    }
  }
}

void child_process::send_signal(int number) const {
  if (!reaped_)
    ::kill(pid_, number);
}

outcome child_process::wait(std::chrono::milliseconds timeout) {
  const auto deadline = steady_clock::now() + timeout;
  while (!reaped_) {
    if (int status = 0; out_fd_ < 0 && err_fd_ < 0 && ::waitpid(pid_, &status, WNOHANG) == pid_) {
      reaped_ = true;
      outcome_.status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    } else if (!collect(deadline)) {
      kill();
    }
  }
  return outcome_;
}

bool child_process::collect(steady_clock::time_point deadline) {
  pollfd watched[] = {{out_fd_, POLLIN, 0}, {err_fd_, POLLIN, 0}};
  // With both pipes closed, only the exit is left, and nothing here signals it.
  ::poll(watched, 2, out_fd_ < 0 && err_fd_ < 0 ? 1 : 50);
  if (watched[0].revents != 0)
    read_into(outcome_.out, out_fd_);
  if (watched[1].revents != 0)
    read_into(outcome_.err, err_fd_);
  return steady_clock::now() < deadline;
}

void child_process::kill() {
  if (reaped_)
    return;
  ::kill(pid_, SIGKILL);
  ::waitpid(pid_, nullptr, 0);
  reaped_ = true;
}

outcome run(std::vector<std::string> command, const child_options& options) {
  return child_process{std::move(command), options}.wait();
}

std::vector<std::string> lines_of(std::string_view text) {
  std::vector<std::string> lines;
  while (!text.empty()) {
    const auto length = std::min(text.find('\n'), text.size());
    lines.emplace_back(text.substr(0, length));
    text.remove_prefix(std::min(length + 1, text.size()));
  }
  return lines;
}

} // namespace tutti::test
