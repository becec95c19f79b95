#pragma once

#include "apps/cli/hosts/remote_host.hpp"
#include "apps/cli/hosts/remote_shell.hpp"
#include "apps/cli/process/line_forwarder.hpp"
#include "apps/cli/process/pipes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <list>
#include <map>

namespace tutti::cli {

/// Ranks on other hosts, each under an agent that a remote shell has started.
class remote_ranks final : public rank_processes {
public:
  /// The standard error of the remote shells goes to `errors`.
  remote_ranks(const job& what, const rank_spawner& spawner, line_forwarder& errors)
      : job_(what), spawner_(spawner), errors_(errors) {}

  /// A restart on a host that was lost connects to it again.
  tl::expected<rank_output, spawn_failure> start(int rank, detail::unique_fd socket) override {
    const auto& name = job_.hosts[rank];
    if (!latest_.contains(name) || latest_[name]->gone())
      if (const auto connected = connect_to(name); !connected)
        return tl::unexpected{connected.error()};
    return latest_[name]->start(rank, std::move(socket));
  }

  void signal_ranks(int number) override { signal(frame_kind::signal_ranks, number); }
  void signal_groups(int number) override { signal(frame_kind::signal_groups, number); }
  void terminate(int number) override { signal(frame_kind::terminate, number); }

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

  void on_children(const std::vector<child_event>& ended) override {
    for (const auto& [pid, end] : ended)
      for (auto& host : hosts_)
        host.on_exit(pid, end);
  }

  void watch(event_loop& loop) override {
    for (auto& host : hosts_)
      host.watch(loop);
  }

  void serve(const event_loop& loop) override {
    for (auto& host : hosts_)
      host.serve(loop);
    // No rank starts unless all can.
    if (!events_.fatal_error && std::ranges::none_of(hosts_, &remote_host::connecting))
      for (auto& host : hosts_)
        if (host.ready())
          host.start_ranks();
  }

private:
  tl::expected<void, spawn_failure> connect_to(const std::string& name) {
    const auto command = shell_on(job_, name);
    const auto failed = [&](const std::string& cause) {
      return tl::unexpected{
          spawn_failure{EXIT_FAILURE, fmt::format("cannot start ranks on host {}: '{}': {}", name,
                                                  command.front(), cause)}};
    };
    pipe_ends in, out, err;
    if (!in.open() || !out.open() || !err.open())
      return failed(detail::errno_text());
    const auto shell = spawner_.spawn({.command = command,
                                       .in = in.reader.get(),
                                       .out = out.writer.get(),
                                       .err = err.writer.get()});
    if (!shell)
      return failed(shell.error().message);
    errors_.add(std::move(err.reader), STDERR_FILENO, name + ": ");
    latest_[name] = &hosts_.emplace_back(
        job_, name, *shell,
        host_link{std::move(out.reader), std::move(in.writer), job_.host_timeout}, events_);
    return {};
  }

  void signal(frame_kind how, int number) {
    for (auto& host : hosts_)
      host.signal(how, number);
  }

  const job& job_;
  const rank_spawner& spawner_;
  line_forwarder& errors_;
  std::list<remote_host> hosts_;
  std::map<std::string, remote_host*> latest_;
};

} // namespace tutti::cli
