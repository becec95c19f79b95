#include "actors/membership/departure.hpp"

#include "actors/membership/agreement/tree.hpp"
#include "actors/messaging/endpoint.hpp"

namespace tutti::detail {

departure::departure(node_context& node, endpoint_table& endpoints, actor_timer::mailbox& owner)
    : node_(node), endpoints_(endpoints),
      limit_(owner, node.loop(), [this] { release(stranger); }) {}

void departure::begin(duration limit) {
  active_ = true;
  endpoints_.hold_goodbyes(true);
  limit_.start(limit);
  advance();
}

void departure::keep(std::string update) {
  if (active_)
    kept_.push_back(std::move(update));
}

// A stopping node relays for higher ranks only, so that no two wait for each other.
bool departure::agrees(process_id peer, std::uint64_t word) const {
  if (!node_.stopping())
    return node_.peers().awake(node_.self());
  return word == will_you_relay && active_ && index_of(peer) > index_of(node_.self());
}

void departure::on_frame(process_id peer, const frame_header& header) {
  const bool about_relay = header.word == will_you_relay;
  if (kind_of(header) == frame_kind::taken_over) {
    (about_relay ? relays_ : staying_).insert(peer);
  } else {
    staying_.erase(peer);
    if (endpoints_.find(peer) != nullptr && agrees(peer, header.word)) {
      endpoints_.send_control(peer, header_of(frame_kind::taken_over, header.word));
      if (about_relay)
        awaited_.insert(peer);
    }
  }
  advance();
}

void departure::ask(process_id peer, std::uint64_t word) {
  endpoint* target = endpoints_.find_or_open(peer);
  if (target != nullptr && endpoints_.has_channel(peer) && asked_.emplace(peer, word).second)
    target->post<endpoint::send_control>(header_of(frame_kind::hand_over, word), std::nullopt);
}

// An endpoint that has nothing but a goodbye to deliver ends when its dial is refused.
void departure::on_ended(process_id peer) {
  awaited_.erase(peer);
  if (!active_)
    return;
  ended_.insert(peer);
  advance();
}

bool departure::may_answer(process_id peer) const {
  return node_.peers().awake(peer) && !ended_.contains(peer);
}

void departure::list_children(std::size_t rank, std::vector<process_id>& found) const {
  // Each child that is asked may take a file descriptor.
  constexpr std::size_t most_children_at_once = 64;
  tree::for_each_child(rank, node_.peers().size(), [&](std::size_t child) {
    const process_id peer = node_.peers().latest(child);
    if (found.size() == most_children_at_once || peer == node_.self())
      return;
    if (may_answer(peer))
      found.push_back(peer);
    else
      list_children(child, found);
  });
}

void departure::advance() {
  if (!active_)
    return;
  const directory& peers = node_.peers();
  const std::size_t own = index_of(node_.self());
  const auto parent =
      tree::parent_of(own, [&](std::size_t rank) { return may_answer(peers.latest(rank)); });
  std::vector<process_id> children;
  list_children(own, children);
  if (!parent && own != 0)
    list_children(0, children);

  bool waiting = !awaited_.empty();
  for (const process_id each : children) {
    ask(each, do_you_stay);
    waiting |= !staying_.contains(each);
  }
  if (!parent && children.empty() && !waiting)
    return release(stranger);
  // A parent is asked at once, and a child only when it is known to stay.
  if (!parent && waiting)
    return;
  const process_id relay = parent ? peers.latest(*parent) : children.front();
  ask(relay, will_you_relay);
  if (!waiting && relays_.contains(relay))
    release(relay);
}

// Without a relay, every connected peer gets the kept updates.
void departure::release(process_id relay) {
  active_ = false;
  endpoints_.hold_goodbyes(false);
  limit_.stop();
  for (const auto& [peer, target] : endpoints_.all()) {
    if (endpoints_.has_channel(peer) && peer != node_.self() &&
        (relay == stranger || peer == relay))
      for (const std::string& each : kept_)
        target->post<endpoint::update>(each);
    target->post<endpoint::resume>();
  }
  kept_.clear();
}

} // namespace tutti::detail
