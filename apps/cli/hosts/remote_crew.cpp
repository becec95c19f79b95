#include "apps/cli/hosts/remote_crew.hpp"

#include "apps/cli/hosts/remote_host.hpp"
#include "apps/cli/hosts/remote_shell.hpp"
#include "apps/cli/pipes.hpp"

#include <fmt/format.h>

#include <list>

#include <sys/wait.h>

namespace tutti::cli {
namespace {

class remote_crew final : public crew {
public:
  remote_crew(const job& what, const spawner& starter, line_forwarder& errors)
      : job_(what), starter_(starter), errors_(errors) {}

  /// A restart on a host that was lost calls it again.
  tl::expected<rank_output, spawn_failure> start(int rank, detail::unique_fd socket) override {
    const auto& name = job_.hosts[rank];
    if (!latest_.contains(name) || latest_[name]->gone())
      if (const auto called = call(name); !called)
        return tl::unexpected{called.error()};
    return latest_[name]->start(rank, std::move(socket));
  }

  void signal_ranks(int number) override { signal(link_word::signal_ranks, number); }
  void signal_groups(int number) override { signal(link_word::signal_groups, number); }
  void warn(int number) override { signal(link_word::warn, number); }

  void tell_dead(int rank, const node_name& node) override {
    latest_.at(job_.hosts[rank])->tell_dead(node);
  }

  void kill_rank(int rank) override { latest_.at(job_.hosts[rank])->kill_rank(rank); }

  void tell_ended(const node_name& node) override {
    for (auto& host : hosts_)
      host.tell_ended(node);
  }

  bool busy() const override { return std::ranges::any_of(hosts_, &remote_host::busy); }

  void finish() override { std::ranges::for_each(hosts_, &remote_host::finish); }
  bool finished() const override { return std::ranges::all_of(hosts_, &remote_host::finished); }

  void abandon() override {
    latest_.clear();
    hosts_.clear();
    kill_descendants();
  }

  void reap(pid_t) override {
    int wait_status = 0;
    for (pid_t pid = 0; (pid = ::waitpid(-1, &wait_status, WNOHANG)) > 0;)
      for (auto& host : hosts_)
        if (host.on_exit(pid, ending{wait_status}))
          break;
  }

  void watch(watch_list& watched) override {
    for (auto& host : hosts_)
      host.watch(watched);
  }

  void serve(const watch_list& watched) override {
    for (auto& host : hosts_)
      host.serve(watched);
    // No rank starts unless all can.
    if (!news_.breakdown && std::ranges::none_of(hosts_, &remote_host::connecting))
      for (auto& host : hosts_)
        if (host.ready())
          host.release();
  }

private:
  tl::expected<void, spawn_failure> call(const std::string& name) {
    const auto command = shell_on(job_, name);
    const auto failed = [&](const std::string& cause) {
      return tl::unexpected{
          spawn_failure{EXIT_FAILURE, fmt::format("cannot start ranks on host {}: '{}': {}", name,
                                                  command.front(), cause)}};
    };
    pipe_ends in, out, err;
    if (!in.open() || !out.open() || !err.open())
      return failed(detail::errno_text());
    const auto shell = starter_.spawn({.command = command,
                                       .in = in.reader.get(),
                                       .out = out.writer.get(),
                                       .err = err.writer.get()});
    if (!shell)
      return failed(shell.error().message);
    errors_.add(std::move(err.reader), STDERR_FILENO, name + ": ");
    latest_[name] = &hosts_.emplace_back(
        job_, name, *shell,
        host_link{std::move(out.reader), std::move(in.writer), job_.host_timeout}, news_);
    return {};
  }

  void signal(link_word how, int number) {
    for (auto& host : hosts_)
      host.signal(how, number);
  }

  const job& job_;
  const spawner& starter_;
  line_forwarder& errors_;
  std::list<remote_host> hosts_;
  std::map<std::string, remote_host*> latest_;
};

} // namespace

std::unique_ptr<crew> make_remote_crew(const job& what, const spawner& starter,
                                       line_forwarder& errors) {
  return std::make_unique<remote_crew>(what, starter, errors);
}

} // namespace tutti::cli
