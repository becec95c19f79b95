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

  /// `from` does not block, or else `may_read` says when it would not.
  void add_source(std::uint32_t id, detail::unique_fd from, std::function<bool()> may_read = {});
  void add_sink(std::uint32_t id, detail::unique_fd to);

  /// Returns false if the frame is none of ours, or breaks the rules.
  bool handle(const link_frame& frame);

  void watch(watch_list& watched);
  void serve(const watch_list& watched);

  /// Sends what the sources hold by now, as far as their credit goes.
  void pump();

  /// From now on a source ends when it is empty, whoever holds it open.
  void drain();

  /// The link has gone. The sinks still write what they have. Returns whether any was cut short.
  bool cut();

  bool has_sources() const { return !sources_.empty(); }
  bool has_sinks() const { return !sinks_.empty(); }

private:
  struct source {
    detail::unique_fd file;
    std::function<bool()> may_read;
    std::size_t credit;
    std::size_t place = watch_list::unwatched;
    /// Whether `may_read` has just said no.
    bool resting = false;
  };

  struct sink {
    detail::unique_fd file;
    std::string unwritten;
    bool ended = false;
    bool impatient = false;
    std::size_t place = watch_list::unwatched;
  };

  bool read_some(std::uint32_t id, source& from);
  void write_some(std::uint32_t id, sink& to);
  void give_up(std::uint32_t id, sink& to);
  void sweep();

  host_link& link_;
  std::map<std::uint32_t, source> sources_;
  std::map<std::uint32_t, sink> sinks_;
  bool draining_ = false;
};

} // namespace tutti::cli
