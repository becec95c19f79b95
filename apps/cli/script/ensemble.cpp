#include "apps/cli/script/ensemble.hpp"

#include "apps/cli/pipes.hpp"
#include "apps/cli/script/outcome.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>

#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

namespace tutti::cli::script {
namespace {

using namespace std::chrono_literals;
using std::chrono::steady_clock;

/// A longer line is matched in pieces.
constexpr std::size_t longest_line = 1 << 20;
constexpr std::size_t block_bytes = 64 << 10;
/// What the largest pipe holds. More would be news, of which there may be no end.
constexpr int blocks_to_catch_up = 16;

constexpr stream both_streams[] = {stream::out, stream::err};

detail::unique_fd watch_children() {
  sigset_t served;
  ::sigemptyset(&served);
  ::sigaddset(&served, SIGCHLD);
  ::sigprocmask(SIG_BLOCK, &served, nullptr);
  return detail::unique_fd{::signalfd(-1, &served, SFD_CLOEXEC | SFD_NONBLOCK)};
}

} // namespace

ensemble::ensemble(const scenario& plan, const spawner& starter, const network& hosts,
                   transcript& record, int lifeline)
    : plan_(plan), hosts_(hosts), record_(record), lifeline_(lifeline),
      child_signals_(watch_children()), spawner_(starter), exchanges_(plan.ranks),
      members_(plan.ranks), plumbing_(plan.ranks) {
  if (!child_signals_)
    throw obstacle{"watch the ranks: " + detail::errno_text()};
  if (const auto enough = spawner_.check_descriptor_limit(); !enough)
    throw obstacle{enough.error().message()};
  exchanges_.links().on_report([this](const node_report& report) {
    if (report.what == node_event::aborted)
      begin_aborting();
  });
}

bool ensemble::can_print(int rank) const {
  const auto& pipes = plumbing_[rank].pipes;
  return members_[rank].pid != 0 || pipes[0].fd || pipes[1].fd;
}

std::string ensemble::state_of(int rank) const {
  const member& one = members_[rank];
  if (one.pid != 0)
    return one.paused ? "is paused" : "still runs";
  return one.endings.empty() ? "has not started" : in_words(one.endings.back());
}

void ensemble::start(int rank) {
  const auto socket = exchanges_.connect(rank);
  if (!socket)
    throw obstacle{socket.error().message()};
  const network::visit there{hosts_, plan_.host_of(rank)};
  auto spawned = spawner_.spawn(rank, *socket, *plan_.commands[rank]);
  if (!spawned)
    throw std::runtime_error{spawned.error().message};
  members_[rank].pid = spawned->pid;
  plumbing_[rank].pipes = {pipe{non_blocking(std::move(spawned->out))},
                           pipe{non_blocking(std::move(spawned->err))}};
}

void ensemble::signal(int rank, int number) const {
  if (members_[rank].pid != 0)
    ::kill(members_[rank].pid, number);
}

void ensemble::signal_group(int rank, int number) const {
  if (members_[rank].pid != 0)
    ::killpg(members_[rank].pid, number);
}

void ensemble::retire(int rank) {
  plumbing_[rank].retired = members_[rank].pid != 0;
  signal_group(rank, SIGKILL);
}

void ensemble::serve(time_point limit) {
  std::vector<pollfd> watched{{lifeline_, POLLIN, 0}, {child_signals_.get(), POLLIN, 0}};
  for (const plumbing& rank : plumbing_)
    for (const pipe& each : rank.pipes)
      watched.push_back({each.fd.get(), POLLIN, 0});
  exchanges_.watch(watched);
  const auto left = std::min(limit, abort_at_) - steady_clock::now();
  ::poll(watched.data(), watched.size(),
         static_cast<int>(std::clamp<std::int64_t>((left + 999us) / 1ms, 0, 60'000)));

  const pollfd* next = watched.data();
  cut_off_ |= (next++)->revents != 0;
  const bool news_of_children = (next++)->revents != 0;
  for (int rank = 0; rank < plan_.ranks; ++rank)
    for (const stream which : both_streams)
      if ((next++)->revents != 0)
        read_from(rank, which);
  exchanges_.serve(next);
  if (news_of_children)
    reap();
  if (steady_clock::now() >= abort_at_)
    go_on_aborting();
}

void ensemble::catch_up(int rank, bool to_the_end) {
  for (const stream which : both_streams) {
    for (int blocks = 0; blocks < blocks_to_catch_up && read_from(rank, which); ++blocks) {
    }
    if (to_the_end)
      end_line(rank, which);
  }
}

/// Returns whether there was anything to read.
bool ensemble::read_from(int rank, stream which) {
  pipe& from = plumbing_[rank].pipes[static_cast<int>(which)];
  if (!from.fd)
    return false;
  char block[block_bytes];
  const auto got = ::read(from.fd.get(), block, sizeof block);
  if (got <= 0) {
    if (got == 0 || errno != EAGAIN) {
      from.fd = {};
      end_line(rank, which);
    }
    return false;
  }
  std::string_view rest{block, static_cast<std::size_t>(got)};
  for (auto end = rest.find('\n'); end != rest.npos; end = rest.find('\n')) {
    record_.hear(rank, which, std::exchange(from.unfinished, {}).append(rest.substr(0, end)));
    rest.remove_prefix(end + 1);
  }
  from.unfinished += rest;
  if (from.unfinished.size() > longest_line)
    end_line(rank, which);
  return true;
}

void ensemble::end_line(int rank, stream which) {
  if (auto& line = plumbing_[rank].pipes[static_cast<int>(which)].unfinished; !line.empty())
    record_.hear(rank, which, std::exchange(line, {}));
}

void ensemble::reap() {
  for (signalfd_siginfo ignored{}; ::read(child_signals_.get(), &ignored, sizeof ignored) > 0;) {
  }
  int wait_status = 0;
  for (pid_t pid = 0; (pid = ::waitpid(-1, &wait_status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;) {
    const auto found = std::ranges::find(members_, pid, &member::pid);
    if (found == members_.end())
      continue;
    found->paused = WIFSTOPPED(wait_status);
    if (WIFEXITED(wait_status) || WIFSIGNALED(wait_status))
      on_exit(static_cast<int>(found - members_.begin()), ending{wait_status});
  }
}

void ensemble::on_exit(int rank, ending end) {
  // What a wrapper leaves behind must not go on as that rank.
  if (end.status() != 0)
    signal_group(rank, SIGKILL);
  members_[rank].pid = 0;
  members_[rank].endings.push_back(end);
  catch_up(rank, true);
  record_.note(fmt::format("rank {} {}", rank, in_words(end)));
  if (std::exchange(plumbing_[rank].retired, false))
    return;

  exchanges_.catch_up(rank);
  const bool matters =
      end.status() != 0 && plan_.on_failure != failure_policy::carry_on && abort_signal_ == 0;
  if (int& count = plumbing_[rank].restarts;
      matters && plan_.on_failure == failure_policy::restart && count < plan_.max_restarts) {
    record_.note(fmt::format("rank {}: restart {} of {}", rank, ++count, plan_.max_restarts));
    return start(rank);
  }
  exchanges_.rank_exited(rank);
  if (matters)
    begin_aborting();
}

void ensemble::begin_aborting() {
  if (abort_signal_ != 0)
    return;
  abort_signal_ = SIGTERM;
  abort_at_ = steady_clock::now() + settling_time;
}

void ensemble::go_on_aborting() {
  record_.note(fmt::format("a failure ends the job (see on_failure): the other ranks get {}",
                           signal_name(abort_signal_)));
  for (int rank = 0; rank < plan_.ranks; ++rank) {
    signal_group(rank, abort_signal_);
    signal_group(rank, SIGCONT);
  }
  abort_at_ = abort_signal_ == SIGTERM ? steady_clock::now() + grace_period : time_point::max();
  abort_signal_ = SIGKILL;
}

} // namespace tutti::cli::script
