#include "membership/departure.hpp"

#include "endpoint/endpoint.hpp"
#include "membership/tree.hpp"
#include "node_core.hpp"

namespace tutti::detail {

namespace {

// Each may take a descriptor.
constexpr std::size_t most_children_at_once = 64;

} // namespace

departure::departure(node_core& node, membership& owner)
    : node_(node), limit_(owner, node.loop(), [this] { release(stranger); }) {}

void departure::begin(duration limit) {
  active_ = true;
  limit_.start(limit);
  advance();
}

void departure::keep(std::string news) {
  if (active_)
    kept_.push_back(std::move(news));
}

void departure::on_stays(process_id peer) {
  staying_.insert(peer);
  advance();
}

// An endpoint that has nothing but a goodbye to deliver ends when its dial is refused.
bool departure::may_answer(process_id peer) const {
  return node_.peers().awake(peer) && !node_.has_ended(peer);
}

void departure::list_children(std::size_t rank, std::vector<process_id>& found) const {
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

  const auto connected = [this](process_id peer) {
    endpoint* line = node_.endpoint_for(peer);
    return line != nullptr && line->has_line() ? line : nullptr;
  };
  process_id heir = parent ? peers.latest(*parent) : stranger;
  bool waiting = parent && connected(heir) == nullptr;
  for (const process_id each : children) {
    if (endpoint* line = connected(each); line != nullptr && asked_.insert(each).second)
      line->post<endpoint::tell>(header_of(frame_kind::hand_over, question), std::nullopt);
    waiting |= !staying_.contains(each);
    if (heir == stranger)
      heir = each;
  }
  if (!waiting)
    release(heir);
}

// Without an heir, everybody is told.
void departure::release(process_id heir) {
  active_ = false;
  limit_.stop();
  for (const auto& [peer, line] : node_.endpoints()) {
    if (line->has_line() && peer != node_.self() && (heir == stranger || peer == heir))
      for (const std::string& each : kept_)
        line->post<endpoint::news>(each);
    line->post<endpoint::resume>();
  }
  kept_.clear();
}

} // namespace tutti::detail
