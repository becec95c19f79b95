#include "actors/membership/agreement/overlay.hpp"

#include "actors/membership/agreement/tree.hpp"
#include "actors/messaging/endpoint.hpp"

#include <bit>

namespace tutti::detail {

namespace {

constexpr int added_per_search = 4;

// Each neighbour costs a file descriptor. If half of the job can be reached, one of so many almost
// surely can.
constexpr std::size_t most_neighbours = 96;

// Bounds the proposals that wait for a frozen neighbour.
constexpr int most_unanswered = 8;

/// The steps round the ring are 1, 2, 4 and so on each way, and then spread evenly.
std::size_t nth_step(std::size_t n, std::size_t ranks) {
  const auto powers = 2 * static_cast<std::size_t>(std::bit_width(ranks / 2));
  if (n >= powers) {
    constexpr std::size_t prime_above_ranks = 104729;
    return (n - powers) * prime_above_ranks % ranks;
  }
  const std::size_t distance = std::size_t{1} << n / 2;
  return n % 2 == 0 ? ranks - distance : distance;
}

} // namespace

void overlay::attach() {
  const directory& peers = node_.peers();
  const auto rank = tree::parent_of(
      index_of(node_.self()), [&](std::size_t each) { return peers.awake(peers.latest(each)); });
  parent_ = rank ? peers.latest(*rank) : stranger;
  if (rank)
    ask(parent_, true);
}

void overlay::search() {
  const directory& peers = node_.peers();
  const std::size_t ranks = peers.size();
  int added = 0;
  for (std::size_t tried = 0;
       tried < ranks + 32 && added < added_per_search && neighbours_.size() < most_neighbours;
       ++tried) {
    const process_id peer =
        peers.latest((index_of(node_.self()) + nth_step(searched_++, ranks)) % ranks);
    if (peer != node_.self() && peers.awake(peer) && !has(peer)) {
      ask(peer, true);
      ++added;
    }
  }
}

void overlay::prune() {
  if (!parent_answers())
    return;
  searched_ = 0;
  for (auto next = neighbours_.begin(); next != neighbours_.end();)
    if (const process_id peer = next++->first; peer != parent_)
      ask(peer, false);
}

bool overlay::parent_answers() const {
  return parent_ == stranger || (is_ready(parent_) && is_prompt(parent_));
}

void overlay::ask(process_id peer, bool wanted) {
  if (wanted && endpoints_.find_or_open(peer) == nullptr)
    return;
  neighbour& state = neighbours_[peer];
  if (std::exchange(state.we_asked, wanted) != wanted)
    announce(peer, wanted);
  if (!state.we_asked && !state.they_asked)
    neighbours_.erase(peer);
}

void overlay::announce(process_id peer, bool wanted) const {
  if (endpoints_.has_channel(peer))
    endpoints_.send_control(peer, header_of(frame_kind::neighbour, wanted ? 1 : 0));
}

void overlay::on_connected(process_id peer) {
  if (const auto found = neighbours_.find(peer);
      found != neighbours_.end() && found->second.we_asked)
    announce(peer, true);
}

void overlay::on_neighbour_frame(process_id from, bool wanted) {
  neighbour& state = neighbours_[from];
  state.they_asked = wanted && node_.peers().awake(from);
  if (!state.we_asked && !state.they_asked)
    neighbours_.erase(from);
}

void overlay::on_update(const record& update) {
  if (update.id == node_.self())
    neighbours_.clear();
  else
    neighbours_.erase(update.id);
}

bool overlay::is_ready(process_id peer) const {
  const auto found = neighbours_.find(peer);
  return found != neighbours_.end() && found->second.unanswered < most_unanswered &&
         endpoints_.has_channel(peer);
}

std::vector<process_id> overlay::ready() const {
  std::vector<process_id> found;
  for (const auto& [peer, state] : neighbours_)
    if (is_ready(peer))
      found.push_back(peer);
  return found;
}

bool overlay::is_prompt(process_id peer) const {
  const auto found = neighbours_.find(peer);
  return found != neighbours_.end() && found->second.unanswered == 0;
}

void overlay::propose(process_id to, std::string bytes) {
  ++neighbours_.at(to).unanswered;
  send(to, frame_kind::proposal, std::move(bytes));
}

void overlay::on_answer(process_id from) {
  if (const auto found = neighbours_.find(from);
      found != neighbours_.end() && found->second.unanswered > 0)
    --found->second.unanswered;
}

void overlay::send(process_id to, frame_kind kind, std::string bytes) const {
  if (endpoint* target = endpoints_.find_connected(to))
    target->post<endpoint::update>(std::move(bytes), kind);
}

} // namespace tutti::detail
