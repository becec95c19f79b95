#include "apps/cli/hosts/tunnels.hpp"

#include "apps/cli/pipes.hpp"

#include <sys/socket.h>

namespace tutti::cli {
namespace {

/// The most of one stream that is under way.
constexpr std::size_t tunnel_window = 256 << 10;

/// How soon to look again at a source that may not be read.
constexpr std::chrono::milliseconds source_rest{100};

} // namespace

void tunnels::add_source(std::uint32_t id, detail::unique_fd from, std::function<bool()> may_read) {
  sources_[id] = {std::move(from), std::move(may_read), tunnel_window};
}

void tunnels::add_sink(std::uint32_t id, detail::unique_fd to) {
  sinks_[id] = {non_blocking(std::move(to))};
}

// A frame may cross the news that its tunnel is gone, so an unknown one is no mistake.
bool tunnels::handle(const link_frame& frame) {
  const auto from = sources_.find(frame.id);
  const auto to = sinks_.find(frame.id);
  switch (frame.word) {
  case link_word::data:
  case link_word::end:
    if (to == sinks_.end())
      return true;
    if (to->second.unwritten.size() + frame.body.size() > tunnel_window)
      return false;
    to->second.unwritten += frame.body;
    to->second.ended = frame.word == link_word::end;
    write_some(frame.id, to->second);
    if (!to->second.file)
      sinks_.erase(to);
    return true;
  case link_word::credit:
    if (from == sources_.end())
      return true;
    from->second.credit += static_cast<std::uint32_t>(frame.value);
    return from->second.credit <= tunnel_window;
  case link_word::impatient:
    if (from != sources_.end() && frame.id != input_tunnel)
      ::shutdown(from->second.file.get(), SHUT_WR);
    return true;
  case link_word::abandoned:
    sources_.erase(frame.id);
    return true;
  default:
    return false;
  }
}

void tunnels::watch(watch_list& watched) {
  for (auto& [id, from] : sources_) {
    from.place = from.credit > 0 && !from.resting ? watched.add(from.file.get(), POLLIN)
                                                  : watch_list::unwatched;
    if (std::exchange(from.resting, false))
      watched.wake_at(std::chrono::steady_clock::now() + source_rest);
  }
  for (auto& [id, to] : sinks_)
    to.place = watched.add(to.file.get(),
                           (to.unwritten.empty() ? 0 : POLLOUT) | (to.impatient ? 0 : POLLRDHUP));
}

void tunnels::serve(const watch_list& watched) {
  for (auto& [id, to] : sinks_) {
    const int events = watched.events_at(to.place);
    if ((events & (POLLERR | POLLHUP)) != 0) {
      give_up(id, to);
      continue;
    }
    if ((events & POLLRDHUP) != 0 && !std::exchange(to.impatient, true))
      link_.send({link_word::impatient, id});
    if ((events & POLLOUT) != 0)
      write_some(id, to);
  }
  for (auto& [id, from] : sources_)
    if (watched.events_at(from.place) != 0)
      read_some(id, from);
  if (draining_)
    pump();
  sweep();
}

void tunnels::pump() {
  for (auto& [id, from] : sources_)
    while (read_some(id, from)) {
    }
  sweep();
}

void tunnels::drain() {
  draining_ = true;
  pump();
}

bool tunnels::cut() {
  sources_.clear();
  bool cut_short = false;
  for (auto& [id, to] : sinks_) {
    cut_short |= !std::exchange(to.ended, true);
    write_some(id, to);
  }
  sweep();
  return cut_short;
}

/// Returns whether there may be more.
bool tunnels::read_some(std::uint32_t id, source& from) {
  from.resting = from.may_read && !from.may_read();
  if (!from.file || from.credit == 0 || from.resting)
    return false;
  char block[64 << 10];
  const auto got = ::read(from.file.get(), block, std::min(sizeof block, from.credit));
  if (got > 0) {
    from.credit -= got;
    link_.send({link_word::data, id, 0, {block, static_cast<std::size_t>(got)}});
  } else if (got == 0 || errno != EAGAIN || draining_) {
    from.file = {};
    link_.send({link_word::end, id});
  }
  return got > 0;
}

void tunnels::write_some(std::uint32_t id, sink& to) {
  if (!to.unwritten.empty()) {
    const auto sent = ::write(to.file.get(), to.unwritten.data(), to.unwritten.size());
    if (sent < 0 && errno != EAGAIN)
      return give_up(id, to);
    if (sent > 0) {
      to.unwritten.erase(0, sent);
      link_.send({link_word::credit, id, static_cast<std::int32_t>(sent)});
    }
  }
  if (to.unwritten.empty() && to.ended)
    to.file = {};
}

void tunnels::give_up(std::uint32_t id, sink& to) {
  to.file = {};
  link_.send({link_word::abandoned, id});
}

void tunnels::sweep() {
  const auto closed = [](const auto& entry) { return !entry.second.file; };
  std::erase_if(sources_, closed);
  std::erase_if(sinks_, closed);
}

} // namespace tutti::cli
