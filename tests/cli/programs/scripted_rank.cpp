// scripted_rank STEP...
//
// Talks to its launcher as a node does, one step for each argument. `2:STEP` is only for rank 2.

#include "runtime/bootstrap/bootstrap.hpp"
#include "runtime/bootstrap/launcher_link.hpp"

#include <tutti/detail/abort.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <span>

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

namespace {

using namespace tutti;
using namespace tutti::detail;

void print_line(const std::string& line) {
  fmt::print("{}\n", line);
  std::fflush(stdout);
}

template <class T>
T or_exit(result<T> outcome) {
  if (outcome)
    return std::move(*outcome);
  print_line(outcome.error().message());
  ::_exit(1);
}

class scripted_node {
public:
  void take(std::string_view step) {
    const auto name = step.substr(0, step.find('='));
    const std::string argument{step.substr(std::min(step.size(), name.size() + 1))};
    const int number = std::atoi(argument.c_str());
    if (name == "join")
      join();
    else if (name == "link")
      open_link();
    else if (name == "meet")
      or_exit(or_exit(make_bootstrap(values_))->exchange(""));
    else if (name == "stop")
      link_.reset();
    else if (name == "expelled")
      link_->report_expelled();
    else if (name == "declare")
      link_->report_dead(process_at(number));
    else if (name == "hear")
      hear(number);
    else if (name == "serve")
      serve(std::chrono::milliseconds{number});
    else if (name == "say")
      print_line(argument);
    else if (name == "raise")
      std::raise(number);
    else if (name == "abort")
      ::_exit(abort_through_launcher(number) ? 0 : 99);
    else if (name == "shell")
      status_ |= std::system(argument.c_str());
    else if (name == "quit")
      std::exit(number);
    else if (name == "fork")
      start_in_fork();
    else
      ::_exit(name == "exit" ? number : 98);
  }

  int rank() const { return rank_; }
  int status() const { return status_ == 0 ? 0 : 97; }

private:
  void join() {
    values_ = config::of(or_exit(settings::from_environment()));
    drop_inherited_rank(values_);
    if (!values_.address.empty())
      return print_line(fmt::format("rank {} at an address", values_.rank));
    const auto job = or_exit(make_bootstrap(values_));
    rank_ = job->rank();
    if (std::ranges::all_of(or_exit(job->running()), &std::string::empty)) {
      or_exit(job->exchange("first"));
      or_exit(job->exchange("last"));
      job_ = job->number();
      incarnation_ = 0;
      print_line(fmt::format("rank {} of {}", rank_, job->size()));
    } else {
      ++incarnation_;
      job->tell_rejoined("again");
      print_line(fmt::format("rank {} rejoins", rank_));
    }
  }

  void open_link() {
    link_ = launcher_link::open(values_, *loop_, job_, process_at(rank_, incarnation_),
                                [this](process_id peer) {
                                  ++heard_;
                                  print_line(fmt::format("{} hears of {}", rank_, rank_of(peer)));
                                });
  }

  void step_once() {
    pollfd watched{loop_->descriptor(), POLLIN, 0};
    ::poll(&watched, 1, 20);
    loop_->check_events_soon();
    loop_->step();
  }

  void hear(int deaths) {
    while (heard_ < deaths)
      step_once();
  }

  void serve(duration span) {
    for (const auto end = loop_->now() + span; loop_->now() < end;)
      step_once();
  }

  void start_in_fork() {
    const pid_t child = ::fork();
    if (child == 0) {
      join();
      ::_exit(0);
    }
    ::waitpid(child, &status_, 0);
  }

  real_clock clock_;
  std::unique_ptr<poller> loop_ = or_exit(poller::make(clock_));
  config values_ = config::of(or_exit(settings::from_environment()));
  int rank_ = values_.rank;
  std::uint32_t incarnation_ = 0;
  std::uint64_t job_ = 0;
  std::unique_ptr<launcher_link> link_;
  int heard_ = 0;
  int status_ = 0;
};

} // namespace

int main(int argc, char** argv) {
  scripted_node node;
  for (std::string_view step : std::span{argv + 1, argv + argc}) {
    if (step.size() > 2 && step[1] == ':') {
      if (step[0] - '0' != node.rank())
        continue;
      step.remove_prefix(2);
    }
    node.take(step);
  }
  return node.status();
}
