#include "apps/cli/hosts/remote_host.hpp"

#include "apps/cli/hosts/remote_shell.hpp"
#include "apps/cli/process/pipes.hpp"
#include "runtime/base/descriptor_passing.hpp"
#include "runtime/bootstrap/launcher_protocol.hpp"

#include <fmt/format.h>

#include <csignal>

#include <sys/socket.h>

namespace tutti::cli {
namespace {

using detail::unique_fd;
using std::chrono::steady_clock;

/// The time between the end of a link and SIGKILL for its shell.
constexpr std::chrono::seconds shell_exit_timeout{1};

/// How long a host may take to kill its last ranks. The job has found them silent already.
constexpr std::chrono::seconds kill_timeout{2};

} // namespace

remote_host::remote_host(const job& what, std::string name, pid_t shell, host_link link,
                         rank_events& events)
    : job_(what), name_(std::move(name)), shell_(shell), link_(std::move(link)), events_(events) {
  link_.send_text(agent_script());
}

tl::expected<rank_output, spawn_failure> remote_host::start(int rank, unique_fd socket) {
  pipe_ends out, err, trace;
  if (!out.open() || !err.open() || (!job_.trace.empty() && !trace.open()))
    return tl::unexpected{
        spawn_failure{EXIT_FAILURE, "open a rank's pipes: " + detail::errno_text()}};
  pending_starts_.emplace_back(rank, next_tunnel_);
  for (pipe_ends* pipe : {&out, &err, &trace}) {
    if (pipe->writer)
      tunnels_.add_sink(next_tunnel_, std::move(pipe->writer));
    ++next_tunnel_;
  }
  sockets_[rank] = std::move(socket);
  running_.insert(rank);
  ++starts_;
  if (stage_ == stage::working)
    start_ranks();
  return rank_output{std::move(out.reader), std::move(err.reader), std::move(trace.reader)};
}

void remote_host::start_ranks() {
  stage_ = stage::working;
  for (const auto& [rank, tunnel] : std::exchange(pending_starts_, {})) {
    // The greeting holds the job's secret, which so travels only inside the shell's connection.
    std::string greeting(sizeof(detail::launcher_protocol::greeting), '\0');
    ::recv(sockets_[rank].get(), greeting.data(), greeting.size(), MSG_DONTWAIT);
    link_.send({frame_kind::start, static_cast<std::uint32_t>(rank), tunnel, greeting});
    if (rank == 0 && !std::exchange(has_input_, true))
      tunnels_.add_source(input_tunnel, unique_fd{::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)},
                          input_is_ready);
  }
}

void remote_host::signal(frame_kind how, int number) {
  if (stage_ == stage::working)
    link_.send({how, 0, number});
  else if (how == frame_kind::terminate && !gone())
    disconnect(status_of_signal(number), fmt::format("had yet to start on host {}", name_));
}

void remote_host::kill_rank(int rank) {
  if (!running_.contains(rank))
    return;
  link_.send({frame_kind::kill_rank, static_cast<std::uint32_t>(rank)});
  being_killed_.insert(rank);
  kill_deadline_ = steady_clock::now() + kill_timeout;
}

void remote_host::tell_ended(const node_name& node) {
  if (stage_ == stage::working)
    link_.send_value(frame_kind::ended, node);
}

void remote_host::finish() {
  if (stage_ == stage::working)
    link_.send({frame_kind::finish});
  else if (!gone())
    disconnect(EXIT_FAILURE, {});
}

void remote_host::on_exit(pid_t child, wait_status end) {
  if (child != shell_)
    return;
  shell_ = 0;
  while (!gone() && link_.receive())
    handle_input();
  if (!gone())
    lose("the remote shell " + end.describe());
}

void remote_host::watch(event_loop& loop) {
  link_.flush();
  link_.watch(loop);
  tunnels_.watch(loop);
  if (shell_ != 0 && shell_deadline_)
    loop.wake_at(*shell_deadline_);
  if (all_being_killed())
    loop.wake_at(kill_deadline_);
}

void remote_host::serve(const event_loop& loop) {
  if (link_.receive())
    handle_input();
  tunnels_.serve(loop);
  if (link_.ended() && !shell_deadline_) // The shell's exit status will tell more.
    shell_deadline_ = steady_clock::now() + shell_exit_timeout;
  if (!link_.ended() && link_.silent())
    lose(fmt::format("no answer for {} s (--host-timeout)", job_.host_timeout.count()));
  if (all_being_killed() && steady_clock::now() >= kill_deadline_)
    lose("it does not answer");
  if (shell_ != 0 && shell_deadline_ && steady_clock::now() >= *shell_deadline_) {
    if (!gone())
      lose("the connection has ended");
    ::killpg(shell_, SIGKILL);
    shell_deadline_ = steady_clock::now() + shell_exit_timeout;
  }
}

void remote_host::handle_input() {
  if (stage_ == stage::awaiting_greeting)
    await_greeting();
  while (stage_ != stage::awaiting_greeting && !gone()) {
    const auto frame = link_.next_frame();
    if (frame ? !handle_frame(*frame) : link_.garbled())
      lose("the agent's words are garbled");
    if (!frame)
      return;
  }
}

/// Skips all lines before the greeting, since login scripts may print some.
void remote_host::await_greeting() {
  while (const auto line = link_.next_line()) {
    if (!line->starts_with(agent_greeting))
      continue;
    const auto version = line->substr(agent_greeting.size());
    if (version == agent_version)
      return send_job();
    return lose(fmt::format("its tutti speaks version {} to a launcher, and ours version {}",
                            version, agent_version));
  }
}

void remote_host::send_job() {
  stage_ = stage::sending_job;
  for (const auto& each : job_.command)
    link_.send({.kind = frame_kind::argument, .body = each});
  for (const auto& each : forwarded_variables())
    link_.send({.kind = frame_kind::variable, .body = each});
  if (const auto directory = working_directory(); !directory.empty())
    link_.send({.kind = frame_kind::directory, .body = directory});
  const job_parameters parameters{job_.size,
                                  static_cast<std::int32_t>(job_.on_failure),
                                  static_cast<std::int32_t>(job_.bind),
                                  job_.trace.empty() ? 0 : 1,
                                  static_cast<std::int32_t>(job_.host_timeout.count()),
                                  job_.to_terminal ? 1 : 0};
  link_.send_value(frame_kind::job, parameters);
}

/// Returns whether the frame makes sense.
bool remote_host::handle_frame(const link_frame& frame) {
  const auto rank = static_cast<int>(frame.id);
  const bool is_status = frame.value >= 0 && frame.value <= UINT8_MAX;
  switch (frame.kind) {
  case frame_kind::heartbeat:
    return true;
  case frame_kind::exited:
    if (!is_status || running_.erase(rank) == 0)
      return false;
    being_killed_.erase(rank);
    events_.exits.push_back({rank, frame.value, fmt::format("{} on host {}", frame.body, name_)});
    return true;
  case frame_kind::refused:
    if (!is_status || frame.value == 0)
      return false;
    fail_job(frame.value, fmt::format("host {}: {}", name_, frame.body));
    if (stage_ == stage::sending_job)
      disconnect(frame.value, "could not start");
    return true;
  case frame_kind::request:
    return pass_on_request(frame);
  case frame_kind::report:
    return take_report(frame.body);
  case frame_kind::idle:
    idle_after_ = frame.value;
    stage_ = std::max(stage_, stage::ready);
    return true;
  case frame_kind::goodbye:
    disconnect(EXIT_FAILURE, fmt::format("was left by the agent on host {}", name_));
    return true;
  default:
    return tunnels_.handle(frame);
  }
}

bool remote_host::take_report(std::string_view body) {
  node_report report;
  if (!detail::byte_reader{body}.plain(report) || !sockets_.contains(report.rank))
    return false;
  events_.reports.push_back(report);
  return true;
}

bool remote_host::pass_on_request(const link_frame& frame) {
  const auto socket = sockets_.find(static_cast<int>(frame.id));
  const auto tunnel = static_cast<std::uint32_t>(frame.value);
  if (socket == sockets_.end() || tunnel == input_tunnel)
    return false;
  auto [ours, theirs] = open_socket_pair(SOCK_STREAM | SOCK_NONBLOCK);
  if (ours && detail::send_with_descriptor(socket->second.get(), frame.body, theirs.get()))
    tunnels_.add_source(tunnel, std::move(ours));
  else
    link_.send({frame_kind::end, tunnel});
  return true;
}

void remote_host::fail_job(int status, const std::string& message) {
  if (!events_.fatal_error)
    events_.fatal_error = {status, message};
}

void remote_host::lose(const std::string& cause) {
  const bool cut_short = tunnels_.cut();
  if (stage_ != stage::working)
    fail_job(EXIT_FAILURE, fmt::format("cannot start ranks on host {}: {}", name_, cause));
  else if (running_.empty() && cut_short)
    fail_job(EXIT_FAILURE,
             fmt::format("host {} was lost before all its output had come: {}", name_, cause));
  disconnect(EXIT_FAILURE, fmt::format("was lost with host {}: {}", name_, cause));
}

/// Closes the link, upon which the agent kills what it still has, and exits. The ranks that still
/// ran are reported with `status` and `description`.
void remote_host::disconnect(int status, const std::string& description) {
  for (const int rank : std::exchange(running_, {}))
    events_.exits.push_back({rank, status, description, true});
  // Nothing has started there, and ssh may be waiting for the host.
  if (stage_ != stage::working && shell_ != 0)
    ::killpg(shell_, SIGKILL);
  stage_ = stage::gone;
  link_.close();
  tunnels_.cut();
  sockets_.clear();
  shell_deadline_ = steady_clock::now() + shell_exit_timeout;
}

} // namespace tutti::cli
