#include "apps/cli/hosts/remote_host.hpp"

#include "apps/cli/hosts/remote_shell.hpp"
#include "apps/cli/pipes.hpp"
#include "runtime/base/descriptor_passing.hpp"
#include "runtime/bootstrap/launcher_protocol.hpp"

#include <fmt/format.h>

#include <csignal>

#include <sys/socket.h>

namespace tutti::cli {
namespace {

using detail::unique_fd;
using std::chrono::steady_clock;

/// Between the end of a link and KILL for its shell.
constexpr std::chrono::seconds shell_patience{1};

/// How long a host may take to kill its last ranks. The job has found them silent already.
constexpr std::chrono::seconds kill_patience{2};

} // namespace

remote_host::remote_host(const job& what, std::string name, pid_t shell, host_link link,
                         crew::news& news)
    : job_(what), name_(std::move(name)), shell_(shell), link_(std::move(link)), news_(news) {
  link_.send_text(agent_script());
}

tl::expected<rank_output, spawn_failure> remote_host::start(int rank, unique_fd socket) {
  pipe_ends out, err, trace;
  if (!out.open() || !err.open() || (!job_.trace.empty() && !trace.open()))
    return tl::unexpected{
        spawn_failure{EXIT_FAILURE, "open a rank's pipes: " + detail::errno_text()}};
  held_.emplace_back(rank, next_tunnel_);
  for (pipe_ends* pipe : {&out, &err, &trace}) {
    if (pipe->writer)
      streams_.add_sink(next_tunnel_, std::move(pipe->writer));
    ++next_tunnel_;
  }
  sockets_[rank] = std::move(socket);
  running_.insert(rank);
  ++starts_;
  if (stage_ == stage::working)
    release();
  return rank_output{std::move(out.reader), std::move(err.reader), std::move(trace.reader)};
}

void remote_host::release() {
  stage_ = stage::working;
  for (const auto& [rank, tunnel] : std::exchange(held_, {})) {
    // It holds the job's secret, which so travels inside the shell's connection alone.
    std::string greeting(sizeof(detail::launcher_protocol::greeting), '\0');
    ::recv(sockets_[rank].get(), greeting.data(), greeting.size(), MSG_DONTWAIT);
    link_.send({link_word::start, static_cast<std::uint32_t>(rank), tunnel, greeting});
    if (rank == 0 && !std::exchange(has_input_, true))
      streams_.add_source(input_tunnel, unique_fd{::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)},
                          input_is_ready);
  }
}

void remote_host::signal(link_word how, int number) {
  if (stage_ == stage::working)
    link_.send({how, 0, number});
  else if (how == link_word::warn && !gone())
    hang_up(status_of_signal(number), fmt::format("had yet to start on host {}", name_));
}

void remote_host::tell_dead(const node_name& node) {
  link_.send({.word = link_word::tell_dead, .body = detail::launcher_protocol::encode(node)});
}

void remote_host::kill_rank(int rank) {
  if (!running_.contains(rank))
    return;
  link_.send({link_word::kill_rank, static_cast<std::uint32_t>(rank)});
  doomed_.insert(rank);
  kill_deadline_ = steady_clock::now() + kill_patience;
}

void remote_host::tell_ended(const node_name& node) {
  if (stage_ == stage::working)
    link_.send({.word = link_word::ended, .body = detail::launcher_protocol::encode(node)});
}

void remote_host::finish() {
  if (stage_ == stage::working)
    link_.send({link_word::finish});
  else if (!gone())
    hang_up(EXIT_FAILURE, {});
}

bool remote_host::on_exit(pid_t child, ending end) {
  if (child != shell_)
    return false;
  shell_ = 0;
  while (!gone() && link_.receive())
    listen();
  if (!gone())
    lose("the remote shell " + end.describe());
  return true;
}

void remote_host::watch(watch_list& watched) {
  link_.flush();
  link_.watch(watched);
  streams_.watch(watched);
  if (shell_ != 0 && shell_deadline_)
    watched.wake_at(*shell_deadline_);
  if (all_doomed())
    watched.wake_at(kill_deadline_);
}

void remote_host::serve(const watch_list& watched) {
  if (link_.receive())
    listen();
  streams_.serve(watched);
  if (link_.ended() && !shell_deadline_) // Its status will tell more.
    shell_deadline_ = steady_clock::now() + shell_patience;
  if (!link_.ended() && link_.silent())
    lose(fmt::format("no answer for {} s (--host-timeout)", job_.host_timeout.count()));
  if (all_doomed() && steady_clock::now() >= kill_deadline_)
    lose("it does not answer");
  if (shell_ != 0 && shell_deadline_ && steady_clock::now() >= *shell_deadline_) {
    if (!gone())
      lose("the connection has ended");
    ::killpg(shell_, SIGKILL);
    shell_deadline_ = steady_clock::now() + shell_patience;
  }
}

void remote_host::listen() {
  if (stage_ == stage::calling)
    await_greeting();
  while (stage_ != stage::calling && !gone()) {
    const auto frame = link_.next_frame();
    if (frame ? !heed(*frame) : link_.garbled())
      lose("the agent's words are garbled");
    if (!frame)
      return;
  }
}

/// Login scripts may print before it.
void remote_host::await_greeting() {
  while (const auto line = link_.next_line()) {
    if (!line->starts_with(agent_greeting))
      continue;
    const auto version = line->substr(agent_greeting.size());
    if (version == agent_version)
      return brief();
    return lose(fmt::format("its tutti speaks version {} to a launcher, and ours version {}",
                            version, agent_version));
  }
}

void remote_host::brief() {
  stage_ = stage::briefing;
  for (const auto& each : job_.command)
    link_.send({.word = link_word::argument, .body = each});
  for (const auto& each : travelling_variables())
    link_.send({.word = link_word::variable, .body = each});
  if (const auto directory = working_directory(); !directory.empty())
    link_.send({.word = link_word::directory, .body = directory});
  const job_terms terms{job_.size,
                        static_cast<std::int32_t>(job_.on_failure),
                        static_cast<std::int32_t>(job_.bind),
                        job_.trace.empty() ? 0 : 1,
                        static_cast<std::int32_t>(job_.host_timeout.count()),
                        job_.to_terminal ? 1 : 0};
  link_.send({.word = link_word::job, .body = detail::launcher_protocol::encode(terms)});
}

/// Returns whether the frame makes sense.
bool remote_host::heed(const link_frame& frame) {
  const auto rank = static_cast<int>(frame.id);
  const bool is_status = frame.value >= 0 && frame.value <= UINT8_MAX;
  switch (frame.word) {
  case link_word::beat:
    return true;
  case link_word::exited:
    if (!is_status || running_.erase(rank) == 0)
      return false;
    doomed_.erase(rank);
    news_.departures.push_back(
        {rank, frame.value, fmt::format("{} on host {}", frame.body, name_)});
    return true;
  case link_word::refused:
    if (!is_status || frame.value == 0)
      return false;
    break_down(frame.value, fmt::format("host {}: {}", name_, frame.body));
    if (stage_ == stage::briefing)
      hang_up(frame.value, "could not start");
    return true;
  case link_word::request:
    return pass_on_request(frame);
  case link_word::report:
    return take_report(frame.body);
  case link_word::idle:
    idle_after_ = frame.value;
    stage_ = std::max(stage_, stage::ready);
    return true;
  case link_word::farewell:
    hang_up(EXIT_FAILURE, fmt::format("was left by the agent on host {}", name_));
    return true;
  default:
    return streams_.handle(frame);
  }
}

bool remote_host::take_report(std::string_view body) {
  const auto report = detail::launcher_protocol::take<node_report>(body);
  if (!report || !sockets_.contains(report->rank))
    return false;
  news_.reports.push_back(*report);
  return true;
}

bool remote_host::pass_on_request(const link_frame& frame) {
  const auto socket = sockets_.find(static_cast<int>(frame.id));
  const auto tunnel = static_cast<std::uint32_t>(frame.value);
  if (socket == sockets_.end() || tunnel == input_tunnel)
    return false;
  int ends[2] = {-1, -1};
  ::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends);
  unique_fd ours{ends[0]};
  const unique_fd theirs{ends[1]};
  if (ours && detail::send_with_descriptor(socket->second.get(), frame.body, theirs.get()))
    streams_.add_source(tunnel, std::move(ours));
  else
    link_.send({link_word::end, tunnel});
  return true;
}

void remote_host::break_down(int status, const std::string& message) {
  if (!news_.breakdown)
    news_.breakdown = {status, message};
}

void remote_host::lose(const std::string& cause) {
  const bool cut_short = streams_.cut();
  if (stage_ != stage::working)
    break_down(EXIT_FAILURE, fmt::format("cannot start ranks on host {}: {}", name_, cause));
  else if (running_.empty() && cut_short)
    break_down(EXIT_FAILURE,
               fmt::format("host {} was lost before all its output had come: {}", name_, cause));
  hang_up(EXIT_FAILURE, fmt::format("was lost with host {}: {}", name_, cause));
}

/// The agent kills what it still has, and exits. Those ranks end with `status` and `deed`.
void remote_host::hang_up(int status, const std::string& deed) {
  for (const int rank : std::exchange(running_, {}))
    news_.departures.push_back({rank, status, deed, true});
  // Nothing has started there, and ssh may be waiting for the host.
  if (stage_ != stage::working && shell_ != 0)
    ::killpg(shell_, SIGKILL);
  stage_ = stage::gone;
  link_.close();
  streams_.cut();
  sockets_.clear();
  shell_deadline_ = steady_clock::now() + shell_patience;
}

} // namespace tutti::cli
