#include "actors/membership/failure_detection/failure_detector.hpp"

#include "actors/core/warnings.hpp"
#include "actors/messaging/endpoint.hpp"

#include <fmt/chrono.h>

#include <fstream>

namespace tutti::detail {

namespace {

// A process that refuses a dial may have left or quiesced, with the update still on its way.
constexpr int beats_for_update = 2;

// By then, a job that has a majority has removed a silent member.
constexpr int beats_to_give_up = 22;

// More members are watched behind each suspect, so that the ring closes over a dead host in a few
// beats. Each takes a file descriptor.
constexpr int watched_per_suspect = 3;
constexpr int most_silent_each_way = 32;

} // namespace

// The kernel shows the state "t" only while a tracer has the process stopped. SIGSTOP shows "T".
bool held_by_debugger(std::uint32_t pid) {
  if (pid == 0)
    return false;
  std::ifstream status{"/proc/" + std::to_string(pid) + "/status"};
  for (std::string line; std::getline(status, line);)
    if (line.starts_with("State:"))
      return line.starts_with("State:\tt");
  return false;
}

failure_detector::failure_detector(node_context& node, endpoint_table& endpoints, client& owner)
    : node_(node), endpoints_(endpoints), owner_(owner),
      interval_(timing::of(node.values().liveness_timeout).beat),
      next_beat_([&owner] { owner.post_beat(); }) {}

bool failure_detector::pings() const {
  return node_.values().liveness_timeout != duration::zero();
}

void failure_detector::start() {
  running_ = true;
  node_.loop().start(next_beat_, interval_);
  repair_ring();
}

void failure_detector::wind_down() {
  // Somebody has to hear our goodbye, or we would be taken for dead.
  if (std::ranges::none_of(endpoints_.all(), [this](const auto& each) {
        return each.first != node_.self() && node_.peers().awake(each.first);
      }))
    repair_ring();
  winding_down_ = true;
}

void failure_detector::wake(duration leave) {
  refusal_grace_ = beats_in(leave);
  probes_.clear();
  unconnected_.clear();
  for (const auto& [peer, target] : endpoints_.all())
    if (!endpoints_.has_channel(peer))
      dial(peer);
  start();
}

void failure_detector::beat() {
  if (!running_)
    return;
  node_.loop().start(next_beat_, interval_);
  check_quiesced();
  check_unconnected();
  check_probes();
  repair_ring();
  if (!pings() || !running_)
    return;
  watch_next_channel();
  if (winding_down_)
    for (const auto& [peer, target] : endpoints_.all())
      if (peer != node_.self())
        watch(peer);
  for (probe& each : probes_) {
    endpoint* target = endpoints_.find(each.peer);
    if (target == nullptr)
      continue;
    const bool first_beat = !std::exchange(each.pinged, true);
    if (!endpoints_.has_channel(each.peer)) {
      target->post<endpoint::ask_unsent>();
    } else if (first_beat) {
      target->post<endpoint::send_control>(header_of(frame_kind::ping, 0), std::nullopt);
      ++pings_sent_;
    }
  }
}

// -- Silence -------------------------------------------------------------------------------------
// Declaring a peer dead changes the tables, so each check first lists the peers.

void failure_detector::check_probes() {
  const directory& peers = node_.peers();
  std::vector<process_id> hopeless;
  // A probe that was answered is dropped. `repair_ring` then starts new ones for the neighbours.
  std::erase_if(probes_, [&](probe& each) {
    if (endpoints_.find(each.peer) == nullptr || each.answered || !pings() ||
        peers.asleep(each.peer) || (!endpoints_.has_channel(each.peer) && !endpoints_.dials()))
      return true;
    each.silent_beats += each.pinged && each.silent_beats < INT16_MAX ? 1 : 0;
    // No vote ends the wait for a peer that is no longer a member, nor any wait of a stopping node.
    if (each.silent_beats < beats_to_give_up || (peers.awake(each.peer) && !winding_down_))
      return false;
    if (peers.awake(each.peer) && peers.same_host(each.peer, node_.self()) &&
        held_by_debugger(peers.at(index_of(each.peer))->pid))
      return false;
    hopeless.push_back(each.peer);
    return true;
  });
  const auto waited = std::chrono::floor<std::chrono::milliseconds>(beats_to_give_up * interval_);
  for (const process_id peer : hopeless) {
    if (peers.awake(peer))
      owner_.give_up_on(peer, fmt::format("it gave no sign of life for {}", waited));
    else
      owner_.declare_dead(
          peer, {errc::peer_died, fmt::format("peer died (no sign of life for {})", waited)});
  }
}

void failure_detector::check_unconnected() {
  refusal_grace_ -= refusal_grace_ > 0 ? 1 : 0;
  if (!endpoints_.dials())
    return;
  std::vector<std::pair<process_id, fault>> missing;
  for (auto& [peer, state] : unconnected_) {
    const bool heard_of = node_.peers().state_of(peer).has_value();
    // Without heartbeats there is no vote either, and a refusal has to do.
    const bool conclusive =
        refuses(peer) && (state.refusal->code == errc::peer_died || !heard_of || !pings());
    state.beats =
        conclusive && refusal_grace_ == 0 && !node_.peers().asleep(peer) ? state.beats + 1 : 0;
    if (state.beats > (heard_of ? beats_for_update : timing::beats_per_timeout))
      missing.emplace_back(peer, heard_of ? *state.refusal
                                          : fault{errc::unreachable, "no such process has joined"});
    else
      dial(peer);
  }
  for (const auto& [peer, why] : missing)
    owner_.declare_dead(peer, why);
}

void failure_detector::check_quiesced() {
  std::vector<process_id> late;
  for (auto& [peer, beats] : quiesced_)
    if (--beats < 0 && !pings())
      late.push_back(peer);
  for (const process_id peer : late)
    owner_.declare_dead(peer, {errc::peer_died, "peer died (it did not resume in time)"});
}

bool failure_detector::overdue(process_id peer) const {
  const auto found = quiesced_.find(peer);
  return found != quiesced_.end() && found->second < 0;
}

bool failure_detector::has_lost_peer() const {
  return std::ranges::any_of(probes_, [this](const probe& each) {
    return each.silent_beats > beats_to_give_up && !refuses(each.peer);
  });
}

std::vector<complaint> failure_detector::complaints() const {
  std::vector<complaint> all;
  for (const probe& each : probes_) {
    const endpoint* target = endpoints_.find(each.peer);
    const bool starved = starved_for(each.peer);
    if (target != nullptr && !winding_down_ &&
        (each.silent_beats >= timing::beats_to_complaint || starved))
      all.push_back({{node_.self(), each.peer},
                     static_cast<std::uint16_t>(each.silent_beats),
                     starved,
                     endpoints_.has_channel(each.peer) || each.has_unsent});
  }
  return all;
}

// -- Whom to watch -------------------------------------------------------------------------------

void failure_detector::repair_ring() {
  if (!running_ || winding_down_ || !endpoints_.dials() || !node_.is_first())
    return;
  std::vector nearest{walk_ring(1), walk_ring(node_.peers().size() - 1)};
  // On this host the kernel proves a death. Elsewhere it takes a connection that is idle.
  std::erase_if(nearest, [this](process_id each) {
    return each == stranger || node_.peers().same_host(each, node_.self());
  });
  nearest.erase(std::unique(nearest.begin(), nearest.end()), nearest.end());
  endpoints_.connections().watch(nearest);
}

// Returns the nearest member that it watches in that direction.
process_id failure_detector::walk_ring(std::size_t stride) {
  const directory& peers = node_.peers();
  const auto ranks = peers.size();
  const auto own = index_of(node_.self());
  process_id first = stranger;
  int wanted = 1;
  int silent = 0;
  for (auto rank = (own + stride) % ranks;
       rank != own && wanted > 0 && silent < most_silent_each_way; rank = (rank + stride) % ranks) {
    const process_id peer = peers.latest(rank);
    const probe* watched = peers.awake(peer) ? watch(peer) : nullptr;
    if (watched == nullptr)
      continue;
    first = first == stranger ? peer : first;
    const bool suspect = watched->silent_beats >= timing::beats_to_complaint;
    silent += suspect && !refuses(peer) ? 1 : 0;
    wanted += suspect || refuses(peer) ? watched_per_suspect : -1;
  }
  return first;
}

failure_detector::probe* failure_detector::watch(process_id peer) {
  if (const auto found = std::ranges::find(probes_, peer, &probe::peer); found != probes_.end())
    return &*found;
  endpoint* watched = endpoints_.find_or_open(peer);
  if (watched == nullptr)
    return nullptr;
  watched->post<endpoint::watch>(++probes_made_);
  if (!endpoints_.has_channel(peer))
    watched->post<endpoint::ask_unsent>();
  return &probes_.emplace_back(probe{peer, probes_made_});
}

// Without this, a broken link between two that are not neighbours would never be found.
void failure_detector::watch_next_channel() {
  const auto& all = endpoints_.all();
  auto next = all.upper_bound(last_in_turn_);
  if (next == all.end())
    next = all.begin();
  if (next == all.end())
    return;
  last_in_turn_ = next->first;
  if (last_in_turn_ != node_.self() && !node_.peers().asleep(last_in_turn_) &&
      node_.peers().state_of(last_in_turn_) != member_state::died)
    watch(last_in_turn_);
}

// -- Events --------------------------------------------------------------------------------------

void failure_detector::dial(process_id peer) const {
  const endpoint* target = endpoints_.find(peer);
  if (target != nullptr && !endpoints_.has_channel(peer) && endpoints_.dials())
    endpoints_.connections().connect(peer);
}

void failure_detector::on_update(const record& update) {
  if (update.id == node_.self())
    return;
  if (update.asleep())
    quiesced_[update.id] = beats_in(update.leave);
  else
    quiesced_.erase(update.id);
  if (!update.asleep() && update.state != member_state::died && unconnected_.contains(update.id))
    dial(update.id);
  // When a whole job ends, repairing at once would dial those that are about to leave too.
  if (update.state != member_state::left)
    repair_ring();
}

void failure_detector::on_quiesced(process_id peer) {
  unconnected_.try_emplace(peer);
  if (!node_.peers().asleep(peer))
    dial(peer);
}

void failure_detector::on_sign_of_life(std::uint64_t serial) {
  if (const auto found = std::ranges::find(probes_, serial, &probe::serial); found != probes_.end())
    found->answered = true;
}

void failure_detector::on_unsent(process_id peer, bool any) {
  if (const auto found = std::ranges::find(probes_, peer, &probe::peer); found != probes_.end())
    found->has_unsent = any;
}

void failure_detector::on_refused(process_id peer, fault why, bool had_channel) {
  endpoint* target = endpoints_.find(peer);
  // While a channel exists, the only dial is that of the idle connection that watches a neighbour.
  if (had_channel && why.code == errc::peer_died && node_.peers().awake(peer))
    return owner_.declare_dead(peer, why);
  if (target == nullptr || endpoints_.has_channel(peer))
    return;
  if (why.code == errc::out_of_resources) {
    node_.warn(warning_kind::shortage, fmt::format("still trying to reach {}: {}",
                                                   node_.peers().describe(peer), why.cause));
  } else if (node_.peers().state_of(peer) == member_state::left) {
    return target->post<endpoint::lost>(fault{errc::peer_left, "peer has left the job"});
  } else if (why.code == errc::incompatible) {
    return owner_.declare_dead(peer, why);
  }
  target->post<endpoint::refused>();
  unconnected_[peer].refusal = std::move(why);
  watch(peer);
}

void failure_detector::on_broken(process_id peer, fault why) {
  if (!pings() || !node_.peers().awake(peer))
    return owner_.declare_dead(peer, why);
  unconnected_[peer].refusal = std::move(why);
  std::erase_if(probes_, [peer](const probe& each) { return each.peer == peer; });
  if (probe* watched = watch(peer))
    watched->silent_beats = timing::beats_to_broken;
}

void failure_detector::forget(process_id peer) {
  unconnected_.erase(peer);
  std::erase_if(probes_, [peer](const probe& each) { return each.peer == peer; });
}

bool failure_detector::refuses(process_id peer) const {
  const auto why = obstacle(peer);
  return why && why->code != errc::out_of_resources;
}

bool failure_detector::starved_for(process_id peer) const {
  const auto why = obstacle(peer);
  return (why && why->code == errc::out_of_resources) || endpoints_.connections().starved_for(peer);
}

std::optional<fault> failure_detector::obstacle(process_id peer) const {
  const auto found = unconnected_.find(peer);
  return found != unconnected_.end() ? found->second.refusal : std::nullopt;
}

} // namespace tutti::detail
