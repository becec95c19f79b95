#include "collectives/providers/offload/stage.hpp"

#include <fmt/core.h>

namespace tutti::detail {

namespace {

using namespace std::chrono_literals;

// The library has no descriptor to sleep on. The pauses grow with the time since the last event.
constexpr duration shortest_pause = 50us;
constexpr duration longest_pause = 1ms;
constexpr duration longest_idle_pause = 1s;

constexpr duration time_between_looks = 10ms;

// Long enough for the stall detector to find a cause, and for the other ranks to finish a call
// after which one has left.
constexpr duration grace_period = 3s;

bool has_left(const std::optional<collective_failure>& loss) {
  return loss && loss->why.code == errc::peer_left;
}

} // namespace

offload_stage::offload_stage(const char* name, call_runner& runner,
                             std::shared_ptr<offload_session> session, team leaders)
    : stage_actor(name, runner), session_(std::move(session)), leaders_(std::move(leaders)) {
  wants_polling = false;
}

void offload_stage::open() {
  const std::size_t count = leaders_.size();
  const std::size_t self =
      std::ranges::find(leaders_, runner_.node().self(), &member::id) - leaders_.begin();
  for (std::size_t distance = 1; distance < count; distance *= 2)
    for (const std::size_t step : {distance, count - distance})
      neighbours_.push_back(leaders_[(self + step) % count].id);
  // Watches them now: later, a rank that has finished and left would seem unreachable.
  for (const process_id each : neighbours_)
    runner_.faults().watch(each);
  group_ = &session_->group();
  loop().add(*this);
  last_event_ = loop().now();
  schedule_tick(last_event_);
}

void offload_stage::close() {
  tick_.stop();
  if (std::exchange(group_, nullptr) != nullptr)
    loop().remove(*this);
  const auto loss = find_loss();
  session_->close(!abandoned_ && (!loss || has_left(loss)));
}

// -- Fragments -----------------------------------------------------------------------------------

// The library needs the fragments in one order on all leaders, whatever order they come in.
void offload_stage::handle(arrived& message) {
  fragment& work = message.work;
  if (abandoned_)
    return hand_back(work);
  lane_state& lane = lanes_[static_cast<std::size_t>(work.in_lane())];
  const auto is_later = [&](const fragment& each) { return each.turn() > work.turn(); };
  lane.fragments.insert(std::ranges::find_if(lane.fragments, is_later), work);
  begin_if_due(lane);
}

std::span<std::byte> offload_stage::data_of(const lane_state& lane) const {
  return {session_->memory(lane.number).data.get(), lane.fragments.front().size};
}

// The data need not wait for the signature check: a mismatch spoils only the workspace.
void offload_stage::begin_if_due(lane_state& lane) {
  if (lane.is_busy || lane.fragments.empty() || lane.fragments.front().turn() != lane.next_turn)
    return;
  lane.is_busy = true;
  ++lane.next_turn;
  const fragment& work = lane.fragments.front();
  const problem& task = work.step->task;
  const reduction& how = work.call->how;
  lane.first = {.all_agree = work.offset != 0, .data_done = work.size == 0};
  if (!lane.first.all_agree) {
    const std::span words{session_->memory(lane.number).words};
    signature_check::contribute(*work.call, words);
    post_call(lane,
              {.kind = collective_kind::allreduce,
               .data = std::as_writable_bytes(words),
               .reducer = reducer_kind::max,
               .type_code = type_code_of<std::uint64_t>(),
               .element_size = sizeof words[0]},
              true);
  }
  if (lane.first.data_done)
    return;
  offload_call call{.kind = task.kind, .data = data_of(lane), .root = task.root};
  if (task.kind != collective_kind::broadcast) {
    call.reducer = static_cast<reducer_kind>(how.reducer_code());
    call.type_code = how.type_code() < type_code_of<bool>() ? how.type_code() : call.type_code;
    call.element_size = how.element_size();
  }
  if (task.kind != collective_kind::broadcast || task.root == task.self)
    work.input().read(0, call.data);
  post_call(lane, call, false);
}

void offload_stage::post_call(lane_state& lane, offload_call call, bool check) {
  call.team = lane.number;
  const auto posted = group_->post(call);
  if (posted)
    (check ? lane.first.check : lane.first.data) = *posted;
  else
    post<completed>(lane, check, posted.error());
  ++counts_.own[library_calls];
  wants_polling = true;
  last_event_ = loop().now();
  schedule_tick(last_event_);
}

bool offload_stage::poll() {
  group_->progress();
  bool any = false;
  for (lane_state& lane : lanes_) {
    any |= look_at(lane, lane.first.check, true);
    any |= look_at(lane, lane.first.data, false);
  }
  return any;
}

bool offload_stage::look_at(lane_state& lane, offload_group::request*& posted, bool check) {
  if (posted == nullptr)
    return false;
  const auto done = group_->test(*posted);
  if (done && !*done)
    return false;
  posted = nullptr;
  post<completed>(lane, check, done ? std::nullopt : std::optional{done.error()});
  return true;
}

void offload_stage::handle(completed& message) {
  if (abandoned_)
    return;
  lane_state& lane = message.lane;
  const fragment& work = lane.fragments.front();
  const process_id self = runner_.node().self();
  if (message.failure) {
    if (!lane.first.stuck)
      lane.first.stuck = {{errc::system_error, fmt::format("offload failed on rank {}: {}",
                                                           rank_of(self), *message.failure)},
                          self};
  } else if (message.check) {
    on_signatures_checked(lane);
  } else {
    lane.first.data_done = true;
  }
  if (!lane.first.all_agree || !lane.first.data_done)
    return;
  // Each rank may have added floats in an order of its own, so all take rank 0's result.
  if (work.step->task.kind == collective_kind::allreduce && work.call->how.order_matters() &&
      work.size != 0 && !std::exchange(lane.first.equalising, true)) {
    lane.first.data_done = false;
    return post_call(lane, {.kind = collective_kind::broadcast, .data = data_of(lane)}, false);
  }
  finish(lane);
}

void offload_stage::on_signatures_checked(lane_state& lane) {
  const collective& call = *lane.fragments.front().call;
  const auto difference =
      signature_check::find_difference(call, session_->memory(lane.number).words);
  lane.first.all_agree = !difference;
  lane.first.in_doubt_since.reset();
  if (!difference)
    return;
  node_context& node = runner_.node();
  const process_id peer = runner_.ranks().members[difference->rank].id;
  if (difference->theirs)
    return suspect(mismatch_with(node, peer, *difference->theirs, call.shape.agreed));
  lane.first.differing_peer = peer;
  lane.first.stuck = {
      {errc::mismatch, fmt::format("{} and rank {} differ in what they offload",
                                   node.peers().describe(peer), rank_of(node.self()))},
      peer};
}

void offload_stage::finish(lane_state& lane) {
  const auto data = data_of(lane);
  fragment& work = take_front(lane.fragments);
  const problem& task = work.step->task;
  const bool is_root = task.root == task.self;
  if (!data.empty() && (task.kind == collective_kind::allreduce ||
                        is_root == (task.kind == collective_kind::reduce))) {
    // The lesser of a number and itself is that number, but any NaN becomes the plain one.
    if (const reduction& how = work.call->how; how.order_matters())
      reduction{reducer_kind::min, how.type_code()}(data.data(), data.data(), data.data(),
                                                    data.size());
    work.output().write(0, data);
  }
  pass_on(work);
  lane.is_busy = false;
  begin_if_due(lane);
  wants_polling = std::ranges::any_of(lanes_, &lane_state::is_busy);
  if (!wants_polling) {
    last_event_ = loop().now();
    schedule_tick(last_event_);
  }
}

void offload_stage::handle(abandoned&) {
  abandoned_ = true;
  close();
  for (lane_state& lane : lanes_)
    while (!lane.fragments.empty())
      hand_back(take_front(lane.fragments));
}

// -- Waiting -------------------------------------------------------------------------------------

void offload_stage::schedule_tick(time_point now) {
  loop().start(tick_, std::clamp<duration>(now - last_event_, shortest_pause,
                                           wants_polling ? longest_pause : longest_idle_pause));
}

void offload_stage::handle(resume&) {
  if (group_ == nullptr)
    return;
  const auto now = loop().now();
  if (!wants_polling)
    group_->progress();
  else if (now - std::max(last_event_, last_look_) >= time_between_looks)
    check_for_failures(now);
  schedule_tick(now);
}

// The library may need any leader, so any death counts. But one that left may have done its part.
void offload_stage::check_for_failures(time_point now) {
  last_look_ = now;
  const auto loss = find_loss();
  for (lane_state& lane : lanes_) {
    attempt& first = lane.first;
    if (!lane.is_busy)
      continue;
    if (loss && (!has_left(loss) || first.stuck))
      return suspect(*loss);
    const auto& doubt = first.stuck || first.all_agree ? first.stuck : loss;
    if (doubt && !first.in_doubt_since)
      first.in_doubt_since = now;
    else if (doubt && now - *first.in_doubt_since >= grace_period)
      return suspect(*doubt);
  }
}

std::optional<collective_failure> offload_stage::find_loss() const {
  std::optional<collective_failure> found;
  for (const member& each : leaders_)
    if (auto loss = runner_.faults().loss(each.id);
        loss && (!found || (has_left(found) && !has_left(loss))))
      found = std::move(loss);
  return found;
}

void offload_stage::list_awaited(wait_list& out) const {
  for (const lane_state& lane : lanes_) {
    for (const fragment& work : lane.fragments) {
      for (const process_id each : neighbours_)
        if (!has_left(runner_.faults().loss(each)))
          out.push_back({work.call->name, each});
      if (lane.first.differing_peer)
        out.push_back({work.call->name, *lane.first.differing_peer});
    }
  }
}

} // namespace tutti::detail
