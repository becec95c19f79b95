#pragma once

#include "actors/messaging/endpoint_table.hpp"

#include <vector>

namespace tutti::detail {

/// Forwards the posted receives of one traffic class to the senders that have run out of credit,
/// which match them against their backlogs. A sender gets a page of them at a time, oldest first.
/// `sender_matching` is the other side.
class receive_forwarder {
public:
  receive_forwarder(const endpoint_table& endpoints, traffic traffic_class,
                    linked_list<posted_entry>& posted)
      : endpoints_(endpoints), traffic_class_(traffic_class), posted_(posted) {}

  /// Sends the next page, or in a new epoch the first.
  void on_starved(process_id peer, std::uint64_t epoch) {
    const auto known = std::ranges::find(starved_, peer, &starved_sender::peer);
    if (known == starved_.end() || known->epoch != epoch) {
      remove_sender(peer);
      return fill_page(starved_.emplace_back(peer, epoch, posted_.begin()));
    }
    known->room = receives_per_page;
    known->waits = false;
    fill_page(*known);
    if (!known->waits)
      end_page(*known, {});
  }

  void remove_sender(process_id peer) {
    std::erase_if(starved_, [peer](const starved_sender& each) { return each.peer == peer; });
  }

  bool has_senders() const { return !starved_.empty(); }

  // The receive is in the list during both.

  void on_posted(posted_entry& receive) {
    if (has_senders()) [[unlikely]]
      forward_new(receive);
  }

  void on_unposted(const posted_entry& receive) {
    if (has_senders()) [[unlikely]]
      take_back(receive);
  }

private:
  using place = linked_list<posted_entry>::iterator;

  struct starved_sender {
    starved_sender(process_id who, std::uint64_t its_epoch, const place& first)
        : peer(who), epoch(its_epoch), next(first) {}

    bool may_match(const posted_entry& receive) const {
      return receive.address.peer == peer || receive.address.peer == envelope::any_peer;
    }

    process_id peer;
    std::uint64_t epoch;
    /// The oldest receive that has not been looked at for this sender.
    place next;
    std::size_t room = receives_per_page;
    /// Whether the page is full, and the sender has been told.
    bool waits = false;
  };

  [[gnu::noinline]] void forward_new(posted_entry& receive) {
    for (starved_sender& each : starved_) {
      if (each.next == posted_.end())
        each.next = posted_.iterator_to(receive);
      fill_page(each);
    }
  }

  [[gnu::noinline]] void take_back(const posted_entry& receive) {
    for (starved_sender& each : starved_) {
      const bool passed = each.next == posted_.end() || receive.id < each.next->id;
      if (passed && each.may_match(receive))
        forward(frame_kind::receive_gone, receive, each);
      else if (!passed && receive.id == each.next->id)
        ++each.next;
    }
  }

  void fill_page(starved_sender& to) {
    for (; !to.waits && to.next != posted_.end(); ++to.next) {
      if (!to.may_match(*to.next))
        continue;
      if (to.room == 0) {
        to.waits = true;
        return end_page(to, {to.next->id, posted_.back().id});
      }
      --to.room;
      forward(frame_kind::receive_posted, *to.next, to);
    }
  }

  void forward(frame_kind kind, const posted_entry& receive, const starved_sender& to) {
    endpoints_.send_control(to.peer, header_of(kind, receive.id, traffic_class_, receive.address),
                            to.epoch);
  }

  void end_page(const starved_sender& to, unforwarded_receives rest) {
    endpoints_.send_control(
        to.peer, header_of(frame_kind::page_end, rest.oldest, traffic_class_, {.tag = rest.newest}),
        to.epoch);
  }

  const endpoint_table& endpoints_;
  traffic traffic_class_;
  linked_list<posted_entry>& posted_;
  std::vector<starved_sender> starved_;
};

} // namespace tutti::detail
