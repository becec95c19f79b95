#pragma once

#include "actors/messaging/endpoint_table.hpp"

#include <vector>

namespace tutti::detail {

/// Forwards the posted receives of one traffic class to the senders that have run out of credit,
/// which match them against their backlogs. `sender_matching` is the other side.
class receive_forwarder {
public:
  receive_forwarder(const endpoint_table& endpoints, traffic traffic_class)
      : endpoints_(endpoints), traffic_class_(traffic_class) {}

  void add_sender(process_id peer, std::uint64_t epoch, const linked_list<posted_entry>& posted) {
    remove_sender(peer);
    starved_.push_back({peer, epoch});
    for (const posted_entry& receive : posted)
      forward(frame_kind::receive_posted, receive, starved_.back());
  }

  void remove_sender(process_id peer) {
    std::erase_if(starved_, [peer](const starved_sender& each) { return each.peer == peer; });
  }

  void on_posted(const posted_entry& receive) {
    if (!starved_.empty()) [[unlikely]]
      forward_to_all(frame_kind::receive_posted, receive);
  }

  void on_unposted(const posted_entry& receive) {
    if (!starved_.empty()) [[unlikely]]
      forward_to_all(frame_kind::receive_gone, receive);
  }

private:
  struct starved_sender {
    process_id peer;
    std::uint64_t epoch;
  };

  [[gnu::noinline]] void forward_to_all(frame_kind kind, const posted_entry& receive) {
    for (const starved_sender& each : starved_)
      forward(kind, receive, each);
  }

  void forward(frame_kind kind, const posted_entry& receive, const starved_sender& to) {
    if (receive.address.peer == to.peer || receive.address.peer == envelope::any_peer)
      endpoints_.send_control(to.peer, header_of(kind, receive.id, traffic_class_, receive.address),
                              to.epoch);
  }

  const endpoint_table& endpoints_;
  traffic traffic_class_;
  std::vector<starved_sender> starved_;
};

} // namespace tutti::detail
