// The agent decides nothing. It starts and signals ranks as it is told, reports their ends, and
// kills them all when it no longer hears from the launcher.

#include "apps/cli/hosts/agent.hpp"

#include "apps/cli/hosts/tunnels.hpp"
#include "apps/cli/launch.hpp"
#include "apps/cli/local_crew.hpp"
#include "apps/cli/pipes.hpp"
#include "runtime/base/descriptor_passing.hpp"
#include "runtime/bootstrap/launcher_protocol.hpp"

#include <fmt/format.h>

#include <cstdio>
#include <cstdlib>

#include <sys/signalfd.h>
#include <sys/socket.h>

namespace tutti::cli {
namespace {

using detail::unique_fd;

unique_fd private_copy_of(int fd) {
  return unique_fd{::fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1)};
}

class agent {
public:
  agent(pid_t front, const sigset_t& served)
      : front_(front), signals_(::signalfd(-1, &served, SFD_CLOEXEC | SFD_NONBLOCK)),
        link_(private_copy_of(STDIN_FILENO), private_copy_of(STDOUT_FILENO), job_.host_timeout) {
    nodes_.on_report([this](const node_report& report) {
      link_.send({.word = link_word::report, .body = detail::launcher_protocol::encode(report)});
    });
  }

  int run() {
    // Each process of rank 0 inherits our standard input, which now comes through its tunnel.
    pipe_ends input;
    if (!signals_ || !nodes_.usable() || !input.open() ||
        ::dup2(input.reader.get(), STDIN_FILENO) < 0)
      return quit("cannot start: " + detail::errno_text());
    streams_.add_sink(input_tunnel, std::move(input.writer));
    link_.send_text(fmt::format("\n{}{}\n", agent_greeting, agent_version));

    for (link_.flush(); !said_farewell_ || !link_.flushed(); link_.flush()) {
      if (const auto trouble = wait_and_serve(); !trouble.empty())
        return quit(trouble);
      report();
    }
    return EXIT_SUCCESS;
  }

private:
  struct rank_socket {
    unique_fd file;
    std::size_t place = watch_list::unwatched;
  };

  int quit(const std::string& trouble) {
    if (ranks_)
      ranks_->abandon();
    std::fprintf(stderr, "tutti: the agent %s\n", trouble.c_str());
    return EXIT_FAILURE;
  }

  /// Returns why we cannot go on, or nothing.
  std::string wait_and_serve() {
    if (::getppid() != front_)
      return "was killed";
    watch_list watched;
    watched.add(signals_.get(), POLLIN);
    const auto nodes_place = watched.add(nodes_.descriptor(), POLLIN);
    link_.watch(watched);
    streams_.watch(watched);
    for (auto& [rank, socket] : sockets_)
      socket.place = watched.add(socket.file.get(), POLLIN);
    watched.wait();

    link_.receive();
    while (const auto frame = link_.next_frame())
      if (!(ranks_ ? obey(*frame) : learn(*frame)))
        return "does not understand the launcher";
    if (link_.ended() || link_.silent() || link_.garbled())
      return "has lost the launcher";
    streams_.serve(watched);
    if (watched.events_at(nodes_place) != 0)
      nodes_.serve();
    for (auto& [rank, socket] : sockets_)
      if (watched.events_at(socket.place) != 0)
        pass_on_request(rank, socket);
    for (signalfd_siginfo info{}; ::read(signals_.get(), &info, sizeof info) > 0;) {
      const int number = static_cast<int>(info.ssi_signo);
      if (number == SIGCHLD && ranks_)
        ranks_->reap(static_cast<pid_t>(info.ssi_pid));
      if (number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT)
        return fmt::format("got signal {}", number);
    }
    return {};
  }

  /// Takes in a part of the job's description.
  bool learn(const link_frame& frame) {
    const std::string text{frame.body};
    switch (frame.word) {
    case link_word::argument:
      job_.command.push_back(text);
      return true;
    case link_word::variable:
      if (const auto equals = text.find('='); equals != text.npos)
        ::setenv(text.substr(0, equals).c_str(), text.c_str() + equals + 1, 1);
      return true;
    case link_word::directory:
      if (::chdir(text.c_str()) != 0)
        refuse({EXIT_FAILURE, fmt::format("cannot enter the working directory '{}': {}", text,
                                          detail::errno_text())});
      return true;
    case link_word::job:
      return accept_terms(frame.body);
    default:
      return false;
    }
  }

  bool accept_terms(std::string_view body) {
    const auto terms = detail::launcher_protocol::take<job_terms>(body);
    if (!terms || job_.command.empty() || terms->timeout_seconds < 1)
      return false;
    job_.size = terms->size;
    job_.on_failure = static_cast<failure_policy>(terms->on_failure);
    job_.bind = static_cast<detail::binding>(terms->bind);
    job_.trace = terms->traced != 0 ? "the launcher's" : "";
    link_.set_timeout(std::chrono::seconds{terms->timeout_seconds});
    job_.to_terminal = terms->to_terminal != 0;
    ranks_.emplace(job_, starter_.emplace(job_), nodes_);
    link_.send({link_word::idle});
    return true;
  }

  bool obey(const link_frame& frame) {
    switch (frame.word) {
    case link_word::beat:
      break;
    case link_word::start:
      start(frame);
      break;
    case link_word::signal_ranks:
      ranks_->signal_ranks(frame.value);
      break;
    case link_word::signal_groups:
      ranks_->signal_groups(frame.value);
      break;
    case link_word::warn:
      ranks_->warn(frame.value);
      break;
    case link_word::ended:
    case link_word::tell_dead:
      return pass_on_notice(frame);
    case link_word::kill_rank:
      ranks_->kill_rank(static_cast<int>(frame.id));
      break;
    case link_word::finish:
      ranks_->finish();
      streams_.drain();
      finishing_ = true;
      break;
    default:
      return streams_.handle(frame);
    }
    return true;
  }

  bool pass_on_notice(link_frame frame) {
    const auto node = detail::launcher_protocol::take<node_name>(frame.body);
    if (node && frame.word == link_word::ended)
      nodes_.tell_ended(*node);
    else if (node)
      nodes_.tell_dead(*node);
    return node.has_value();
  }

  void start(const link_frame& order) {
    ++starts_;
    auto pipes = start_rank(static_cast<int>(order.id), order.body);
    if (!pipes) {
      refuse(pipes.error());
      link_.send({link_word::exited, order.id, pipes.error().status, "could not start"});
      pipes = rank_output{};
    }
    auto tunnel = static_cast<std::uint32_t>(order.value);
    for (unique_fd* pipe : {&pipes->out, &pipes->err, &pipes->trace}) {
      if (*pipe)
        streams_.add_source(tunnel, non_blocking(std::move(*pipe)));
      else
        link_.send({link_word::end, tunnel});
      ++tunnel;
    }
  }

  tl::expected<rank_output, spawn_failure> start_rank(int rank, std::string_view greeting) {
    int ends[2] = {-1, -1};
    ::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends);
    sockets_[rank] = {unique_fd{ends[0]}};
    unique_fd theirs{ends[1]};
    if (!theirs || ::send(ends[0], greeting.data(), greeting.size(), MSG_NOSIGNAL) < 0)
      return tl::unexpected{
          spawn_failure{EXIT_FAILURE, "open a rank's socket: " + detail::errno_text()}};
    return ranks_->start(rank, std::move(theirs));
  }

  void refuse(const spawn_failure& why) {
    link_.send({link_word::refused, 0, why.status, why.message});
  }

  /// Returns whether there was a packet.
  bool pass_on_request(int rank, rank_socket& socket) {
    auto [bytes, stream, ended] = detail::receive_with_descriptor(
        socket.file.get(), detail::launcher_protocol::max_packet_bytes);
    if (ended)
      socket.file = {};
    if (nodes_.take(rank, bytes, stream) || !stream)
      return !bytes.empty();
    streams_.add_sink(++last_answer_, std::move(stream));
    link_.send({link_word::request, static_cast<std::uint32_t>(rank),
                static_cast<std::int32_t>(last_answer_), bytes});
    return true;
  }

  void catch_up(int rank) {
    for (int packets = 0; packets < most_waiting_packets && pass_on_request(rank, sockets_[rank]);
         ++packets) {
    }
    nodes_.catch_up(rank);
  }

  void report() {
    if (!ranks_ || said_farewell_)
      return;
    const auto departures = ranks_->take_news().departures;
    if (!departures.empty())
      streams_.pump(); // A rank's last words come before the news of its end.
    for (const departure& each : departures) {
      catch_up(each.rank);
      link_.send(
          {link_word::exited, static_cast<std::uint32_t>(each.rank), each.status, each.deed});
    }
    if (reported_idle_ != starts_ && !ranks_->busy())
      link_.send({link_word::idle, 0, reported_idle_ = starts_});
    if (finishing_ && !streams_.has_sources()) {
      link_.send({link_word::farewell});
      said_farewell_ = true;
    }
  }

  job job_;
  pid_t front_;
  unique_fd signals_;
  host_link link_;
  tunnels streams_{link_};
  node_links nodes_;
  std::optional<spawner> starter_;
  std::optional<local_crew> ranks_;
  std::map<int, rank_socket> sockets_;
  std::uint32_t last_answer_ = input_tunnel;
  std::int32_t starts_ = 0;
  std::int32_t reported_idle_ = 0;
  bool finishing_ = false;
  bool said_farewell_ = false;
};

} // namespace

int run_agent() {
  if (::isatty(STDIN_FILENO) != 0) {
    std::fputs("tutti: the agent is for `tutti run --hosts`, and does not talk to a terminal\n",
               stderr);
    return EXIT_FAILURE;
  }
  return guard([](pid_t front, const sigset_t& served) { return agent{front, served}.run(); });
}

} // namespace tutti::cli
