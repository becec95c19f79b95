#pragma once

#include "apps/cli/process/event_loop.hpp"
#include "apps/cli/process/pipes.hpp"
#include "apps/cli/ranks/node_links.hpp"
#include "runtime/base/descriptor_passing.hpp"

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
  result<detail::unique_fd> open(int rank, std::string_view greeting) {
    auto [ours, theirs] = open_socket_pair(SOCK_SEQPACKET);
    if (!links_.usable() || !ours)
      return detail::os_failure("open a rank's socket");
    if (::send(ours.get(), greeting.data(), greeting.size(), MSG_NOSIGNAL) < 0)
      return detail::os_failure("write to a rank's socket");
    by_rank_[rank] = {std::move(ours)};
    return std::move(theirs);
  }

  /// Handles all that `rank` and its nodes have sent. Call it before judging the rank's exit.
  void catch_up(int rank) {
    for (int packets = 0; packets < most_waiting_packets && receive(rank); ++packets) {
    }
    links_.catch_up(rank);
  }

  node_links& links() { return links_; }

  void watch(event_loop& loop) {
    links_slot_ = loop.watch(links_.descriptor(), POLLIN);
    for (auto& [rank, each] : by_rank_)
      each.slot = loop.watch(each.socket.get(), POLLIN);
  }

  void serve(const event_loop& loop) {
    if (loop.events_at(links_slot_) != 0)
      links_.serve();
    for (const auto& [rank, each] : by_rank_)
      if (loop.events_at(each.slot) != 0)
        receive(rank);
  }

private:
  struct entry {
    detail::unique_fd socket;
    std::size_t slot = event_loop::unwatched;
  };

  /// Returns whether there was a packet.
  bool receive(int rank) {
    detail::unique_fd& socket = by_rank_[rank].socket;
    auto [bytes, stream, ended, truncated] = detail::receive_with_descriptor(socket.get(), packet_);
    if (ended)
      socket = {};
    // A packet without a stream is a stray write, by a program that mistakes the descriptor.
    if (!links_.take(rank, bytes, stream) && stream)
      on_request_(rank, bytes, std::move(stream));
    return !bytes.empty();
  }

  request_handler on_request_;
  std::vector<char> packet_ = std::vector<char>(detail::launcher_protocol::max_packet_bytes);
  std::map<int, entry> by_rank_;
  node_links links_;
  std::size_t links_slot_ = event_loop::unwatched;
};

} // namespace tutti::cli
