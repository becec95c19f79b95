#pragma once

#include "apps/cli/hosts/host_link.hpp"

#include <functional>
#include <map>

namespace tutti::cli {

/// Byte streams through a link, each from a source on one side to a sink on the other. Each has
/// credit of its own, so a slow reader holds up its writer, and nothing else.
class tunnels {
public:
  explicit tunnels(host_link& link) : link_(link) {}

  /// `from` must be non-blocking, unless `may_read` tells when a read would not block.
  void add_source(std::uint32_t id, detail::unique_fd from, std::function<bool()> may_read = {});
  void add_sink(std::uint32_t id, detail::unique_fd to);

  /// Returns false if the frame is not about a tunnel, or exceeds the tunnel's credit.
  bool handle(const link_frame& frame);

  void watch(event_loop& loop);
  void serve(const event_loop& loop);

  /// Sends what the sources hold by now, as far as their credit goes.
  void pump();

  /// From now on a source ends when it is empty, whoever holds it open.
  void drain();

  /// Call this when the link has gone. The sinks still write what they have. Returns whether any
  /// was cut short.
  bool cut();

  bool has_sources() const { return !sources_.empty(); }
  bool has_sinks() const { return !sinks_.empty(); }

private:
  struct source {
    detail::unique_fd file;
    std::function<bool()> may_read;
    std::size_t credit;
    std::size_t slot = event_loop::unwatched;
    /// Whether `may_read` has just said no.
    bool paused = false;
  };

  struct sink {
    detail::unique_fd file;
    std::string unwritten;
    bool ended = false;
    bool half_closed = false;
    std::size_t slot = event_loop::unwatched;
  };

  bool read_some(std::uint32_t id, source& from);
  void write_some(std::uint32_t id, sink& to);
  void close_sink(std::uint32_t id, sink& to);
  void remove_closed();

  host_link& link_;
  std::map<std::uint32_t, source> sources_;
  std::map<std::uint32_t, sink> sinks_;
  bool draining_ = false;
};

} // namespace tutti::cli
