#pragma once

#include "apps/cli/process/event_loop.hpp"
#include "apps/cli/ranks/node_links.hpp"

namespace tutti::cli {

/// Our ends of the sockets that ranks inherit (see `launcher_protocol.hpp`). It hands packets about
/// running nodes to its `node_links`, and requests for an exchange to its owner. It never blocks.
class rank_sockets {
public:
  /// The answer to `packet` is to be written to `stream`.
  using request_handler =
      std::function<void(int rank, std::string_view packet, detail::unique_fd stream)>;

  explicit rank_sockets(request_handler on_request) : on_request_(std::move(on_request)) {}

  /// Opens a socket for a new process of `rank`, puts `greeting` in it, and returns the rank's end.
  result<detail::unique_fd> open(int rank, std::string_view greeting);

  /// Handles all that `rank` and its nodes have sent. Call it before judging the rank's exit.
  void catch_up(int rank);

  node_links& links() { return links_; }

  void watch(event_loop& loop);
  void serve(const event_loop& loop);

private:
  struct entry {
    detail::unique_fd socket;
    std::size_t slot = event_loop::unwatched;
  };

  /// Returns whether there was a packet.
  bool receive(int rank);

  request_handler on_request_;
  std::map<int, entry> by_rank_;
  node_links links_;
  std::size_t links_slot_ = event_loop::unwatched;
};

} // namespace tutti::cli
