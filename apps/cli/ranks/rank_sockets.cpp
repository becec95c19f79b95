#include "apps/cli/ranks/rank_sockets.hpp"

#include "apps/cli/process/pipes.hpp"
#include "runtime/base/descriptor_passing.hpp"

namespace tutti::cli {

result<detail::unique_fd> rank_sockets::open(int rank, std::string_view greeting) {
  auto [ours, theirs] = open_socket_pair(SOCK_SEQPACKET);
  if (!links_.usable() || !ours)
    return detail::os_failure("open a rank's socket");
  if (::send(ours.get(), greeting.data(), greeting.size(), MSG_NOSIGNAL) < 0)
    return detail::os_failure("write to a rank's socket");
  by_rank_[rank] = {std::move(ours)};
  return std::move(theirs);
}

void rank_sockets::catch_up(int rank) {
  for (int packets = 0; packets < most_waiting_packets && receive(rank); ++packets) {
  }
  links_.catch_up(rank);
}

void rank_sockets::watch(event_loop& loop) {
  links_slot_ = loop.watch(links_.descriptor(), POLLIN);
  for (auto& [rank, each] : by_rank_)
    each.slot = loop.watch(each.socket.get(), POLLIN);
}

void rank_sockets::serve(const event_loop& loop) {
  if (loop.events_at(links_slot_) != 0)
    links_.serve();
  for (const auto& [rank, each] : by_rank_)
    if (loop.events_at(each.slot) != 0)
      receive(rank);
}

bool rank_sockets::receive(int rank) {
  detail::unique_fd& socket = by_rank_[rank].socket;
  auto [bytes, stream, ended] =
      detail::receive_with_descriptor(socket.get(), detail::launcher_protocol::max_packet_bytes);
  if (ended)
    socket = {};
  // A packet without a stream is a stray write, by a program that mistakes the descriptor.
  if (!links_.take(rank, bytes, stream) && stream)
    on_request_(rank, bytes, std::move(stream));
  return !bytes.empty();
}

} // namespace tutti::cli
