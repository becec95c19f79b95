#include "apps/cli/ranks/node_links.hpp"

#include "runtime/base/byte_io.hpp"

#include <array>
#include <csignal>
#include <span>

#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <unistd.h>

namespace tutti::cli {
namespace {

namespace protocol = detail::launcher_protocol;
using protocol::notice;
using protocol::notice_kind;

/// A lone death is told at once. Those that follow within this time share a packet, so that ranks
/// which all exit without stopping do not cost a packet for each pair.
constexpr std::chrono::milliseconds broadcast_interval{10};

bool watch_socket(int epoll, int change, int fd, std::uint32_t events) {
  epoll_event interest{.events = events, .data = {.fd = fd}};
  return ::epoll_ctl(epoll, change, fd, &interest) == 0;
}

pid_t peer_pid_of(int socket) {
  ucred peer{};
  socklen_t length = sizeof peer;
  ::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &length);
  return peer.pid;
}

} // namespace

node_links::node_links()
    : epoll_(::epoll_create1(EPOLL_CLOEXEC)),
      timer_(::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)) {
  if (usable() && !watch_socket(epoll_.get(), EPOLL_CTL_ADD, timer_.get(), EPOLLIN))
    timer_ = {};
}

bool node_links::take(int rank, std::string_view packet, detail::unique_fd& passed) {
  if (packet.starts_with("cmd=")) {
    report({node_event::speaks_pmi, rank});
    return true;
  }
  detail::byte_reader in{packet};
  protocol::request request;
  if (!in.plain(request))
    return false;
  if (request.what == protocol::purpose::abort) {
    if (protocol::exit_status status = 0; in.plain(status))
      report({.what = node_event::aborted, .rank = rank, .status = status});
    return true;
  }
  if (request.what != protocol::purpose::link)
    return false;
  if (node_name name; in.plain(name) && passed)
    add(rank, name, std::move(passed));
  return true;
}

void node_links::add(int rank, const node_name& name, detail::unique_fd socket) {
  const int fd = socket.get();
  // A node goes on without its link, as it does under other launchers.
  if (!watch_socket(epoll_.get(), EPOLL_CTL_ADD, fd, EPOLLIN))
    return;
  send_deaths(links_[fd] = {std::move(socket), rank, name, peer_pid_of(fd)});
  if (const auto job = jobs_.find(name.job);
      job != jobs_.end() && job->second.declared_anywhere.contains(name.self))
    tell_dead(name);
  report({node_event::started, rank, name});
}

void node_links::serve() {
  std::array<epoll_event, 256> ready{};
  const int count = ::epoll_wait(epoll_.get(), ready.data(), ready.size(), 0);
  for (const epoll_event& each : std::span{ready}.first(std::max(count, 0))) {
    const int fd = each.data.fd;
    if (std::uint64_t ticks = 0; fd == timer_.get() && ::read(fd, &ticks, sizeof ticks) > 0) {
      timer_is_set_ = false;
      broadcast_deaths();
    }
    if (const auto found = links_.find(fd); found != links_.end() && (each.events & EPOLLOUT) != 0)
      send_deaths(found->second);
    receive(fd);
  }
}

void node_links::catch_up(int rank) {
  std::vector<int> sockets;
  for (const auto& [fd, each] : links_)
    if (each.rank == rank)
      sockets.push_back(fd);
  for (const int fd : sockets)
    for (int packets = 0; packets < most_waiting_packets && receive(fd); ++packets) {
    }
}

/// Handles one packet of a link. Returns whether there may be more.
bool node_links::receive(int fd) {
  const auto found = links_.find(fd);
  if (found == links_.end())
    return false;
  link& from = found->second;
  const auto notices = protocol::receive_notices(fd);
  if (!notices) {
    close(fd, node_event::ended);
    return false;
  }
  for (const auto& [what, who] : *notices) {
    if (what == notice_kind::stopped) {
      close(fd, node_event::stopped);
      return false;
    }
    from.exiting |= what == notice_kind::exiting;
    if (what == notice_kind::expelled)
      report({node_event::expelled, from.rank, from.name});
    if (what == notice_kind::going_on)
      report({node_event::going_on, from.rank, from.name});
    // Every member may report the same death, and only the first report is passed on.
    if (what == notice_kind::dead && jobs_[from.name.job].declared_here.insert(who).second)
      report({node_event::declared_dead, from.rank, {from.name.job, who}});
  }
  return !notices->empty();
}

void node_links::close(int fd, node_event why) {
  watch_socket(epoll_.get(), EPOLL_CTL_DEL, fd, 0);
  const link gone = std::move(links_.extract(fd).mapped());
  if (why == node_event::ended)
    tell_ended(gone.name);
  const bool hidden = !gone.exiting && gone.pid != processes_[gone.rank];
  report({.what = why, .rank = gone.rank, .node = gone.name, .hidden = hidden ? 1U : 0U});
}

void node_links::tell_ended(const node_name& node) {
  deaths& job = jobs_[node.job];
  if (!job.proven.insert(node.self).second)
    return;
  job.ended.push_back({notice_kind::ended, node.self});
  if (timer_is_set_)
    return;
  const std::chrono::nanoseconds wait = next_broadcast_ - std::chrono::steady_clock::now();
  if (wait.count() <= 0)
    return broadcast_deaths();
  const itimerspec once{.it_value = {.tv_nsec = wait.count()}};
  timer_is_set_ = ::timerfd_settime(timer_.get(), 0, &once, nullptr) == 0;
}

void node_links::broadcast_deaths() {
  for (auto& [fd, each] : links_)
    if (!each.full)
      send_deaths(each);
  next_broadcast_ = std::chrono::steady_clock::now() + broadcast_interval;
}

void node_links::send_deaths(link& to) {
  const auto job = jobs_.find(to.name.job);
  if (job == jobs_.end())
    return;
  const auto& ended = job->second.ended;
  bool full = false;
  while (to.told < ended.size() && !full) {
    const auto count = std::min(ended.size() - to.told, protocol::most_notices);
    full = ::send(to.socket.get(), &ended[to.told], count * sizeof(notice),
                  MSG_DONTWAIT | MSG_NOSIGNAL) < 0 &&
           errno == EAGAIN;
    to.told += full ? 0 : count;
  }
  if (std::exchange(to.full, full) != full)
    watch_socket(epoll_.get(), EPOLL_CTL_MOD, to.socket.get(), full ? EPOLLIN | EPOLLOUT : EPOLLIN);
}

void node_links::tell_dead(const node_name& node) {
  jobs_[node.job].declared_anywhere.insert(node.self);
  const notice death{notice_kind::dead, node.self};
  for (const auto& [fd, each] : links_)
    if (each.name == node)
      ::send(fd, &death, sizeof death, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void node_links::kill_nodes_of(int rank) const {
  for (const auto& [fd, each] : links_)
    if (each.rank == rank && each.pid > 1)
      ::kill(each.pid, SIGKILL);
}

void node_links::report(const node_report& what) const {
  if (listener_)
    listener_(what);
}

} // namespace tutti::cli
