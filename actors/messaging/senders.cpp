#include "actors/messaging/senders.hpp"

#include "actors/messaging/endpoint.hpp"

namespace tutti::detail {

void tell_peer(const endpoint_table& endpoints, process_id peer, const frame_header& header,
               std::optional<std::uint64_t> body) {
  if (endpoint* target = endpoints.find(peer))
    target->post<endpoint::tell>(header, body);
}

senders::senders(const node_context& node, const endpoint_table& endpoints, traffic lane)
    : endpoints_(endpoints), lane_(lane),
      share_(credit::share(node.values(), node.peers().initial_ranks(), lane)) {}

[[gnu::noinline]] void senders::return_credit(process_id peer) {
  const credit owed = std::exchange(accounts_[peer].owed, {});
  tell_peer(endpoints_, peer, header_of(frame_kind::credit, 0, lane_),
            std::bit_cast<std::uint64_t>(owed));
}

void senders::on_starved(process_id peer, std::uint64_t epoch,
                         const linked_list<posted_entry>& posted) {
  on_fed(peer);
  starved_.push_back({peer, epoch});
  for (const posted_entry& receive : posted)
    forward(frame_kind::want, receive, starved_.back());
}

void senders::on_fed(process_id peer) {
  std::erase_if(starved_, [peer](const starved_sender& each) { return each.peer == peer; });
}

void senders::on_gone(process_id peer) {
  on_fed(peer);
  accounts_.erase(peer);
}

[[gnu::noinline]] void senders::forward_to_all(frame_kind kind, const posted_entry& receive) {
  for (const starved_sender& each : starved_)
    forward(kind, receive, each);
}

void senders::forward(frame_kind kind, const posted_entry& receive, const starved_sender& to) {
  if (receive.address.peer == to.peer || receive.address.peer == envelope::any_peer)
    tell_peer(endpoints_, to.peer, header_of(kind, receive.id, lane_, receive.address), to.epoch);
}

} // namespace tutti::detail
