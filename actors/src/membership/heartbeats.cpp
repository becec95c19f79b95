#include "membership/heartbeats.hpp"

#include "endpoint/endpoint.hpp"
#include "membership/membership.hpp"
#include "node_core.hpp"

#include <fmt/chrono.h>

namespace tutti::detail {

namespace {

constexpr int beats_to_death = 16;
constexpr int beats_to_suspicion = 2;

// A refusal may be from a process that has left or quiesced, of which the news is on its way.
constexpr int beats_for_news = 2;

// So that the watch crosses a dead host in a few beats, and not in one timeout for each process.
constexpr int watched_per_suspect = 3;

constexpr duration shortest_interval = std::chrono::milliseconds{1};
constexpr duration interval_without_pings = std::chrono::milliseconds{500};

} // namespace

heartbeats::heartbeats(node_core& node, membership& owner)
    : node_(node), owner_(owner),
      interval_(node.values().liveness_timeout == duration::zero()
                    ? interval_without_pings
                    : std::max(node.values().liveness_timeout / beats_to_death, shortest_interval)),
      next_beat_([&owner] { owner.post<membership::tick>(); }) {}

void heartbeats::start() {
  running_ = true;
  node_.loop().start(next_beat_, interval_);
  mend_ring();
}

void heartbeats::wind_down() {
  // Somebody has to hear our goodbye, or we would be taken for dead.
  if (std::ranges::none_of(node_.endpoints(), [this](const auto& each) {
        return each.first != node_.self() && node_.peers().awake(each.first);
      }))
    mend_ring();
  winding_down_ = true;
}

void heartbeats::wake(duration leave) {
  unsure_ = beats_in(leave);
  probes_.clear();
  unconnected_.clear();
  for (const auto& [peer, line] : node_.endpoints())
    if (!line->has_line())
      dial(peer);
  start();
}

void heartbeats::beat() {
  if (!running_)
    return;
  node_.loop().start(next_beat_, interval_);
  judge_sleepers();
  judge_absentees();
  if (winding_down_)
    return;
  judge_probes();
  mend_ring();
  if (node_.values().liveness_timeout == duration::zero() || !running_)
    return;
  watch_next_line();
  for (const probe& each : probes_) {
    if (endpoint* line = node_.find_endpoint(each.peer); line != nullptr && line->has_line()) {
      line->post<endpoint::tell>(header_of(frame_kind::ping, 0), std::nullopt);
      ++pings_sent_;
    }
  }
}

// -- Verdicts ------------------------------------------------------------------------------------
// Each changes the tables, so the culprits are listed first.

void heartbeats::judge_probes() {
  const duration timeout = node_.values().liveness_timeout;
  std::vector<process_id> silent;
  // Those that have answered are dropped, and the neighbours then taken up again.
  std::erase_if(probes_, [&](probe& each) {
    const endpoint* line = node_.find_endpoint(each.peer);
    if (line == nullptr || line->signs_of_life() != each.heard || timeout == duration::zero() ||
        node_.peers().asleep(each.peer) || refuses(each.peer) ||
        (!line->has_line() && !owner_.dials()))
      return true;
    if (++each.silent_beats < beats_to_death)
      return false;
    silent.push_back(each.peer);
    return true;
  });
  for (const process_id peer : silent)
    owner_.condemn(
        peer, {errc::peer_died, fmt::format("peer died (no sign of life for {}{})",
                                            std::chrono::ceil<std::chrono::milliseconds>(timeout),
                                            why_refused(peer))});
}

void heartbeats::judge_absentees() {
  unsure_ -= unsure_ > 0 ? 1 : 0;
  if (!owner_.dials())
    return;
  std::vector<std::pair<process_id, fault>> missing;
  for (auto& [peer, state] : unconnected_) {
    const bool excused = !state.refusal || unsure_ > 0 || node_.peers().asleep(peer);
    const bool heard_of = node_.peers().standing_of(peer).has_value();
    state.beats = excused ? 0 : state.beats + 1;
    if (state.beats > (heard_of ? beats_for_news : beats_to_death))
      missing.emplace_back(peer, heard_of ? *state.refusal
                                          : fault{errc::unreachable, "no such process has joined"});
    else
      dial(peer);
  }
  for (const auto& [peer, why] : missing)
    owner_.condemn(peer, why);
}

void heartbeats::judge_sleepers() {
  std::vector<process_id> overdue;
  for (auto& [peer, beats] : sleepers_)
    if (--beats < 0)
      overdue.push_back(peer);
  for (const process_id peer : overdue)
    owner_.condemn(peer, {errc::peer_died, "peer died (it did not resume in time)"});
}

// -- Whom to watch -------------------------------------------------------------------------------

void heartbeats::mend_ring() {
  if (!running_ || winding_down_ || !owner_.dials() || !node_.is_first())
    return;
  walk_ring(1);
  walk_ring(node_.peers().size() - 1);
}

void heartbeats::walk_ring(std::size_t stride) {
  const directory& peers = node_.peers();
  const auto ranks = peers.size();
  const auto own = index_of(node_.self());
  int wanted = 1;
  for (auto rank = (own + stride) % ranks; rank != own && wanted > 0;
       rank = (rank + stride) % ranks) {
    const process_id peer = peers.latest(rank);
    const probe* watched = peers.awake(peer) ? watch(peer) : nullptr;
    if (watched != nullptr)
      wanted +=
          watched->silent_beats >= beats_to_suspicion || refuses(peer) ? watched_per_suspect : -1;
  }
}

const heartbeats::probe* heartbeats::watch(process_id peer) {
  if (const auto found = std::ranges::find(probes_, peer, &probe::peer); found != probes_.end())
    return &*found;
  const endpoint* line = node_.endpoint_for(peer);
  return line != nullptr ? &probes_.emplace_back(probe{peer, line->signs_of_life()}) : nullptr;
}

// Otherwise a broken link between two that are not neighbours would never be found.
void heartbeats::watch_next_line() {
  const auto& lines = node_.endpoints();
  auto next = lines.upper_bound(last_in_turn_);
  if (next == lines.end())
    next = lines.begin();
  if (next == lines.end())
    return;
  last_in_turn_ = next->first;
  if (last_in_turn_ != node_.self() && !node_.peers().asleep(last_in_turn_) &&
      node_.peers().standing_of(last_in_turn_) != standing::died)
    watch(last_in_turn_);
}

// -- Events --------------------------------------------------------------------------------------

void heartbeats::dial(process_id peer) const {
  const endpoint* line = node_.find_endpoint(peer);
  if (line != nullptr && !line->has_line() && owner_.dials())
    node_.lines()->connect(peer);
}

void heartbeats::on_news(const record& news) {
  if (news.id == node_.self())
    return;
  if (news.asleep())
    sleepers_[news.id] = beats_in(news.leave);
  else
    sleepers_.erase(news.id);
  if (!news.asleep() && news.state != standing::died && unconnected_.contains(news.id))
    dial(news.id);
  // When a whole job ends, mending at once would dial those that are about to leave too.
  if (news.state != standing::left)
    mend_ring();
}

void heartbeats::on_parted(process_id peer) {
  unconnected_.try_emplace(peer);
  if (!node_.peers().asleep(peer))
    dial(peer);
}

void heartbeats::on_refused(process_id peer, fault why) {
  endpoint* line = node_.find_endpoint(peer);
  if (line == nullptr || line->has_line())
    return;
  if (node_.peers().standing_of(peer) == standing::left)
    return line->post<endpoint::lost>(fault{errc::peer_left, "peer has left the job"});
  if (why.code == errc::incompatible)
    return owner_.condemn(peer, why);
  line->post<endpoint::refused>();
  unconnected_[peer].refusal = std::move(why);
}

void heartbeats::forget(process_id peer) {
  unconnected_.erase(peer);
  std::erase_if(probes_, [peer](const probe& each) { return each.peer == peer; });
}

bool heartbeats::refuses(process_id peer) const {
  const auto found = unconnected_.find(peer);
  return found != unconnected_.end() && found->second.refusal;
}

std::string heartbeats::why_refused(process_id peer) const {
  return refuses(peer) ? "; " + unconnected_.at(peer).refusal->cause : "";
}

} // namespace tutti::detail
