// The agent decides nothing. It starts and signals ranks as it is told, reports their ends, and
// kills them all when it no longer hears from the launcher.

#include "apps/cli/hosts/agent.hpp"

#include "apps/cli/hosts/tunnels.hpp"
#include "apps/cli/process/front_process.hpp"
#include "apps/cli/process/pipes.hpp"
#include "apps/cli/ranks/local_ranks.hpp"
#include "apps/cli/ranks/rank_sockets.hpp"

#include <fmt/format.h>

#include <cstdio>
#include <cstdlib>
#include <functional>

namespace tutti::cli {
namespace {

using detail::unique_fd;

unique_fd private_copy_of(int fd) {
  return unique_fd{::fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)};
}

class agent {
public:
  agent(pid_t front, const sigset_t& signals)
      : front_(front), loop_(signals),
        link_(private_copy_of(STDIN_FILENO), private_copy_of(STDOUT_FILENO), job_.host_timeout) {
    nodes_.on_report(
        [this](const node_report& report) { link_.send_value(frame_kind::report, report); });
  }

  int run() {
    // Each process of rank 0 inherits our standard input, which now comes through its tunnel.
    pipe_ends input;
    if (!loop_.takes_signals() || !nodes_.usable() || !input.open() ||
        ::dup2(input.reader.get(), STDIN_FILENO) < 0)
      return quit("cannot start: " + detail::errno_text());
    tunnels_.add_sink(input_tunnel, std::move(input.writer));
    link_.send_text(fmt::format("\n{}{}\n", agent_greeting, agent_version));

    for (link_.flush(); !said_goodbye_ || !link_.flushed(); link_.flush()) {
      if (const auto trouble = wait_and_serve(); !trouble.empty())
        return quit(trouble);
      report();
    }
    return EXIT_SUCCESS;
  }

private:
  int quit(const std::string& trouble) {
    if (ranks_)
      ranks_->abandon();
    std::fprintf(stderr, "tutti: the agent %s\n", trouble.c_str());
    return EXIT_FAILURE;
  }

  /// Takes one turn of the event loop. Returns why the agent cannot go on, or an empty string.
  std::string wait_and_serve() {
    if (::getppid() != front_)
      return "was killed";
    link_.watch(loop_);
    tunnels_.watch(loop_);
    sockets_.watch(loop_);
    loop_.wait();

    link_.receive();
    while (const auto frame = link_.next_frame())
      if (!(ranks_ ? handle_command(*frame) : handle_job_part(*frame)))
        return "does not understand the launcher";
    if (link_.ended() || link_.silent() || link_.garbled())
      return "has lost the launcher";
    tunnels_.serve(loop_);
    sockets_.serve(loop_);
    while (const auto signal = loop_.next_signal()) {
      const int number = signal->number;
      if (number == SIGCHLD && ranks_)
        ranks_->on_children(signal->children);
      if (number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT)
        return fmt::format("got signal {}", number);
    }
    return {};
  }

  /// Handles a frame with a part of the job's description. Returns whether it makes sense.
  bool handle_job_part(const link_frame& frame) {
    const std::string text{frame.body};
    switch (frame.kind) {
    case frame_kind::argument:
      job_.command.push_back(text);
      return true;
    case frame_kind::variable:
      if (const auto equals = text.find('='); equals != text.npos)
        ::setenv(text.substr(0, equals).c_str(), text.c_str() + equals + 1, 1);
      return true;
    case frame_kind::directory:
      if (::chdir(text.c_str()) != 0)
        refuse({EXIT_FAILURE, fmt::format("cannot enter the working directory '{}': {}", text,
                                          detail::errno_text())});
      return true;
    case frame_kind::job:
      return accept_job(frame.body);
    default:
      return false;
    }
  }

  bool accept_job(std::string_view body) {
    job_parameters parameters{};
    if (!detail::byte_reader{body}.plain(parameters) || job_.command.empty() ||
        parameters.timeout_seconds < 1)
      return false;
    job_.size = parameters.size;
    job_.on_failure = static_cast<failure_policy>(parameters.on_failure);
    job_.bind = static_cast<detail::binding>(parameters.bind);
    job_.trace = parameters.traced != 0 ? "the launcher's" : "";
    link_.set_timeout(std::chrono::seconds{parameters.timeout_seconds});
    job_.to_terminal = parameters.to_terminal != 0;
    ranks_.emplace(job_, spawner_.emplace(job_), nodes_);
    link_.send({frame_kind::idle});
    return true;
  }

  bool handle_command(const link_frame& frame) {
    switch (frame.kind) {
    case frame_kind::heartbeat:
      break;
    case frame_kind::start:
      start(frame);
      break;
    case frame_kind::signal_ranks:
      ranks_->signal_ranks(frame.value);
      break;
    case frame_kind::signal_groups:
      ranks_->signal_groups(frame.value);
      break;
    case frame_kind::terminate:
      ranks_->terminate(frame.value);
      break;
    case frame_kind::ended:
    case frame_kind::tell_dead:
      return pass_on_notice(frame);
    case frame_kind::kill_rank:
      ranks_->kill_rank(static_cast<int>(frame.id));
      break;
    case frame_kind::finish:
      ranks_->finish();
      tunnels_.drain();
      finishing_ = true;
      break;
    default:
      return tunnels_.handle(frame);
    }
    return true;
  }

  bool pass_on_notice(const link_frame& frame) {
    node_name node;
    if (!detail::byte_reader{frame.body}.plain(node))
      return false;
    if (frame.kind == frame_kind::ended)
      nodes_.tell_ended(node);
    else
      nodes_.tell_dead(node);
    return true;
  }

  void start(const link_frame& command) {
    ++starts_;
    auto pipes = start_rank(static_cast<int>(command.id), command.body);
    if (!pipes) {
      refuse(pipes.error());
      link_.send({frame_kind::exited, command.id, pipes.error().status, "could not start"});
      pipes = rank_output{};
    }
    auto tunnel = static_cast<std::uint32_t>(command.value);
    for (unique_fd* pipe : {&pipes->out, &pipes->err, &pipes->trace}) {
      if (*pipe)
        tunnels_.add_source(tunnel, non_blocking(std::move(*pipe)));
      else
        link_.send({frame_kind::end, tunnel});
      ++tunnel;
    }
  }

  tl::expected<rank_output, spawn_failure> start_rank(int rank, std::string_view greeting) {
    auto socket = sockets_.open(rank, greeting);
    if (!socket)
      return tl::unexpected{spawn_failure{EXIT_FAILURE, socket.error().message()}};
    return ranks_->start(rank, std::move(*socket));
  }

  void refuse(const spawn_failure& why) {
    link_.send({frame_kind::refused, 0, why.status, why.message});
  }

  /// Sends a request to the launcher's exchange server, whose answer comes back in a new tunnel.
  void pass_on_request(int rank, std::string_view packet, unique_fd stream) {
    tunnels_.add_sink(++last_answer_, std::move(stream));
    link_.send({frame_kind::request, static_cast<std::uint32_t>(rank),
                static_cast<std::int32_t>(last_answer_), packet});
  }

  void report() {
    if (!ranks_ || said_goodbye_)
      return;
    const auto exits = ranks_->take_events().exits;
    if (!exits.empty())
      tunnels_.pump(); // A rank's last output comes before the report of its exit.
    for (const rank_exit& each : exits) {
      sockets_.catch_up(each.rank);
      link_.send({frame_kind::exited, static_cast<std::uint32_t>(each.rank), each.status,
                  each.description});
    }
    if (reported_idle_ != starts_ && !ranks_->busy())
      link_.send({frame_kind::idle, 0, reported_idle_ = starts_});
    if (finishing_ && !tunnels_.has_sources()) {
      link_.send({frame_kind::goodbye});
      said_goodbye_ = true;
    }
  }

  job job_;
  pid_t front_;
  event_loop loop_;
  host_link link_;
  tunnels tunnels_{link_};
  rank_sockets sockets_{std::bind_front(&agent::pass_on_request, this)};
  node_links& nodes_ = sockets_.links();
  std::optional<rank_spawner> spawner_;
  std::optional<local_ranks> ranks_;
  std::uint32_t last_answer_ = input_tunnel;
  std::int32_t starts_ = 0;
  std::int32_t reported_idle_ = 0;
  bool finishing_ = false;
  bool said_goodbye_ = false;
};

} // namespace

int run_agent() {
  if (::isatty(STDIN_FILENO) != 0) {
    std::fputs("tutti: the agent is for `tutti run --hosts`, and does not talk to a terminal\n",
               stderr);
    return EXIT_FAILURE;
  }
  return run_behind_front_process(
      [](pid_t front, const sigset_t& signals) { return agent{front, signals}.run(); });
}

} // namespace tutti::cli
