#include "apps/cli/hosts/tunnels.hpp"

#include "apps/cli/process/pipes.hpp"

#include <sys/socket.h>

namespace tutti::cli {
namespace {

/// The most bytes of one stream that may be under way.
constexpr std::size_t tunnel_window = 256 << 10;

/// How soon to look again at a source that may not be read.
constexpr std::chrono::milliseconds source_retry_delay{100};

} // namespace

void tunnels::add_source(std::uint32_t id, detail::unique_fd from, std::function<bool()> may_read) {
  sources_[id] = {std::move(from), std::move(may_read), tunnel_window};
}

void tunnels::add_sink(std::uint32_t id, detail::unique_fd to) {
  sinks_[id] = {non_blocking(std::move(to))};
}

// A frame may cross the one that closes its tunnel, so an unknown tunnel is no error.
bool tunnels::handle(const link_frame& frame) {
  const auto from = sources_.find(frame.id);
  const auto to = sinks_.find(frame.id);
  switch (frame.kind) {
  case frame_kind::data:
  case frame_kind::end:
    if (to == sinks_.end())
      return true;
    if (to->second.unwritten.size() + frame.body.size() > tunnel_window)
      return false;
    to->second.unwritten += frame.body;
    to->second.ended = frame.kind == frame_kind::end;
    write_some(frame.id, to->second);
    if (!to->second.file)
      sinks_.erase(to);
    return true;
  case frame_kind::credit:
    if (from == sources_.end())
      return true;
    from->second.credit += static_cast<std::uint32_t>(frame.value);
    return from->second.credit <= tunnel_window;
  case frame_kind::half_closed:
    if (from != sources_.end() && frame.id != input_tunnel)
      ::shutdown(from->second.file.get(), SHUT_WR);
    return true;
  case frame_kind::sink_closed:
    sources_.erase(frame.id);
    return true;
  default:
    return false;
  }
}

void tunnels::watch(event_loop& loop) {
  for (auto& [id, from] : sources_) {
    from.slot = from.credit > 0 && !from.paused ? loop.watch(from.file.get(), POLLIN)
                                                : event_loop::unwatched;
    if (std::exchange(from.paused, false))
      loop.wake_at(std::chrono::steady_clock::now() + source_retry_delay);
  }
  for (auto& [id, to] : sinks_)
    to.slot = loop.watch(to.file.get(),
                         (to.unwritten.empty() ? 0 : POLLOUT) | (to.half_closed ? 0 : POLLRDHUP));
}

void tunnels::serve(const event_loop& loop) {
  for (auto& [id, to] : sinks_) {
    const int events = loop.events_at(to.slot);
    if ((events & (POLLERR | POLLHUP)) != 0) {
      close_sink(id, to);
      continue;
    }
    if ((events & POLLRDHUP) != 0 && !std::exchange(to.half_closed, true))
      link_.send({frame_kind::half_closed, id});
    if ((events & POLLOUT) != 0)
      write_some(id, to);
  }
  for (auto& [id, from] : sources_)
    if (loop.events_at(from.slot) != 0)
      read_some(id, from);
  if (draining_)
    pump();
  remove_closed();
}

void tunnels::pump() {
  for (auto& [id, from] : sources_)
    while (read_some(id, from)) {
    }
  remove_closed();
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
  remove_closed();
  return cut_short;
}

/// Reads once, and sends what came. Returns whether there may be more.
bool tunnels::read_some(std::uint32_t id, source& from) {
  from.paused = from.may_read && !from.may_read();
  if (!from.file || from.credit == 0 || from.paused)
    return false;
  read_buffer buffer;
  const auto got =
      read_available(from.file, std::span{buffer}.first(std::min(buffer.size(), from.credit)));
  if (!got.empty()) {
    from.credit -= got.size();
    link_.send({frame_kind::data, id, 0, got});
  } else if (!from.file || draining_) {
    from.file = {};
    link_.send({frame_kind::end, id});
  }
  return !got.empty();
}

void tunnels::write_some(std::uint32_t id, sink& to) {
  if (!to.unwritten.empty()) {
    const auto sent = ::write(to.file.get(), to.unwritten.data(), to.unwritten.size());
    if (sent < 0 && errno != EAGAIN)
      return close_sink(id, to);
    if (sent > 0) {
      to.unwritten.erase(0, sent);
      link_.send({frame_kind::credit, id, static_cast<std::int32_t>(sent)});
    }
  }
  if (to.unwritten.empty() && to.ended)
    to.file = {};
}

void tunnels::close_sink(std::uint32_t id, sink& to) {
  to.file = {};
  link_.send({frame_kind::sink_closed, id});
}

void tunnels::remove_closed() {
  const auto closed = [](const auto& entry) { return !entry.second.file; };
  std::erase_if(sources_, closed);
  std::erase_if(sinks_, closed);
}

} // namespace tutti::cli
