#include "actors/membership/agreement/views.hpp"

namespace tutti::detail {

namespace {

// About so many members ping each end of a link that is in dispute.
constexpr std::size_t witnesses = 8;

constexpr int beats_before_pruning = 8;

} // namespace

views::views(node_context& node, endpoint_table& endpoints, actor_timer::mailbox& timers,
             client& owner, failure_detector& detector)
    : node_(node), endpoints_(endpoints), owner_(owner), detector_(detector), peers_(node.peers()),
      own_times_(timing::of(node.values().liveness_timeout)), times_(own_times_),
      voters_(peers_, node.self()), promises_(peers_, node.self(), promise_from_now()),
      neighbours_(node, endpoints), rounds_(timers, node.loop(), node.self(), neighbours_, *this),
      leader_(timers,
              {node.loop(), peers_, node.self(), own_times_, node.values().connect_timeout, rounds_,
               voters_, promises_},
              *this),
      // The initial ranks' promises run from their own starts, which may have been before ours.
      lease_(timers, node.loop(), enabled(),
             now() + (peers_.unchanged_since_start(index_of(node.self())) ? times_.lease() / 2
                                                                          : duration{}),
             now() + times_.lease(), [this] { check_lease(); }),
      after_update_(timers, node.loop(), [this] { follow_update(); }), last_majority_(now()),
      last_renewal_(now()), last_beat_(now()) {
  if (peers_.unchanged_since_start(index_of(node.self()))) {
    agreed_ = peers_.current().view;
    followed_ = {process_at(0), {.unconfirmed = 0}, now()};
  }
}

bool views::needs_majority() const {
  return node_.values().require_majority && !voters_.on_one_host();
}

// On one host, the initial ranks connect to their parents at the first beat, which a short job
// never reaches.
void views::open() {
  lease_.start_timer();
  if (agreed_ == 0 || needs_majority())
    neighbours_.attach();
}

void views::beat() {
  note_running();
  if (!takes_part())
    return;
  note_shortages();
  repair_overlay();
  if (should_lead()) {
    followed_.reset();
    times_ = own_times_;
    leader_.beat();
  }
}

void views::wind_down() {
  winding_down_ = true;
  lease_.give_up();
  leader_.resign();
  while (!calls_.empty())
    take_front(calls_).fail(node_.why_stopped());
}

void views::stop() {
  wind_down();
  after_update_.stop();
  rounds_.clear();
}

// -- Who leads -----------------------------------------------------------------------------------

// On one host the others go on without a majority, and only a shortage can part members that run.
// So the process that has the shortage must not go on too. When the shortage is over, it has yet to
// connect and learn whether it was removed meanwhile, for which it gets the length of a lease.
bool views::cut_off_by_shortage(const rank_set& reached) const {
  return !node_.stopped() && node_.values().require_majority && voters_.on_one_host() &&
         std::ranges::any_of(peers_.living(), [&](process_id each) {
           return !reached.contains(each) && !peers_.asleep(each) &&
                  (detector_.starved_for(each) || starved_for_.contains(each));
         });
}

void views::note_shortages() {
  std::erase_if(starved_for_, [this](const auto& each) {
    return endpoints_.has_channel(each.first) || now() - each.second > times_.lease();
  });
  if (voters_.on_one_host())
    for (const process_id each : peers_.living())
      if (detector_.starved_for(each))
        starved_for_[each] = now();
}

claim views::own_claim() const {
  const bool confirmed = leader_.active() && now() - last_majority_ < times_.election();
  const bool fit = informed() && !cut_off_by_shortage({});
  const std::size_t doubts = voters_.doubts() + (fit ? 0 : most_ranks);
  return {confirmed ? 0U : 1U, static_cast<std::uint32_t>(doubts),
          static_cast<std::uint32_t>(index_of(node_.self()))};
}

const views::followed* views::live_leader() const {
  return followed_ && peers_.awake(followed_->id) && now() - followed_->heard < 2 * times_.beat
             ? &*followed_
             : nullptr;
}

process_id views::current_leader() const {
  if (leader_.active())
    return node_.self();
  if (followed_ && peers_.awake(followed_->id))
    return followed_->id;
  for (const process_id each : peers_.living())
    if (!peers_.asleep(each))
      return each;
  return node_.self();
}

// A leader that has a majority stays, whatever its rank.
bool views::should_lead() const {
  if (!enabled() || !takes_part())
    return false;
  if (current_leader() == node_.self() && (leader_.active() || followed_))
    return true;
  if (now() - last_majority_ < times_.election())
    return false;
  const followed* rival = live_leader();
  return rival == nullptr || own_claim() < rival->strength;
}

bool views::follows(const proposal& message) {
  const process_id from = message.id.leader;
  if (from == node_.self() || !peers_.awake(from) || !peers_.awake(node_.self()))
    return false;
  const followed* current = live_leader();
  const bool sticks = now() - last_majority_ < times_.leader_stickiness();
  if (leader_.active()) {
    if (sticks || own_claim() < message.strength)
      return false;
    leader_.resign();
  } else if (current != nullptr && current->id != from &&
             (sticks || current->strength < message.strength)) {
    return false;
  }
  if (current == nullptr || current->id != from)
    last_majority_ = std::min(last_majority_, now() - times_.leader_stickiness());
  followed_ = {from, message.strength, now()};
  has_followed_ = true;
  times_ = {duration{message.beat_ns}};
  return true;
}

void views::confirm() {
  if (!enabled())
    on_confirmed(now());
  else if (leader_.active())
    leader_.hurry();
  else if (should_lead())
    beat();
}

void views::on_confirmed(time_point began) {
  // Another member may have taken the lead since, and have admitted processes of its own.
  if (now() - began < times_.election())
    owner_.on_lead_confirmed(began);
}

// -- The overlay ---------------------------------------------------------------------------------

void views::repair_overlay() {
  neighbours_.attach();
  // The members next to a break in the tree search first. The others wait two beats longer.
  const bool next_to_it = leader_.active() || !neighbours_.parent_answers();
  const duration wait = times_.election() + (next_to_it ? 0 : 2) * times_.beat;
  const bool cut_off = now() - std::min(last_renewal_, last_majority_) >= wait;
  if (cut_off && (enabled() || has_followed_)) {
    last_search_ = now();
    neighbours_.search();
  } else if (now() - last_search_ > beats_before_pruning * times_.beat && all_present_) {
    neighbours_.prune();
  }
}

bool views::on_frame(process_id from, const frame& message) {
  const frame_kind kind = kind_of(message.header());
  if (kind != frame_kind::neighbour)
    return rounds_.on_frame(from, kind, message.payload());
  neighbours_.on_neighbour_frame(from, message.header().word != 0);
  rounds_.catch_up(from);
  return true;
}

void views::on_connected(process_id peer) {
  neighbours_.on_connected(peer);
  rounds_.catch_up(peer);
}

// -- Voting --------------------------------------------------------------------------------------

reply views::vote(const proposal& message) {
  note_running();
  // A peer that has had our goodbye counts its majority without us, so we must not add to another.
  const bool gone = node_.has_said_goodbye() && needs_majority();
  reply own{.consent = !gone && promises_.vote(message, now())};
  own.ranks.insert(node_.self());
  own.barred.assign(promises_.barred().begin(), promises_.barred().end());
  all_present_ = std::ranges::all_of(peers_.living(), [&](process_id each) {
    return message.present.contains(each) || peers_.asleep(each);
  });
  if (!all_present_)
    report_held(message, own);
  witness(message);
  // A peer that is silent for all is left to the end of its lease.
  const auto in_dispute = [&](process_id who) {
    return std::ranges::any_of(
        message.disputes, [who](link_ends each) { return each.from == who || each.to == who; });
  };
  for (const complaint& each : owner_.complaints())
    if (message.present.contains(each.link.to) || in_dispute(each.link.to))
      own.complaints.push_back(each);
  return own;
}

void views::witness(const proposal& message) {
  if (!takes_part())
    return;
  const process_id self = node_.self();
  const std::size_t stride = peers_.size() / witnesses + 1;
  for (const auto [one, other] : message.disputes) {
    const bool chosen = one == self || other == self ||
                        (index_of(self) + index_of(one) + index_of(other)) % stride == 0;
    for (const process_id each : {one, other})
      if (chosen && each != self && peers_.awake(each))
        detector_.probe_now(each);
  }
}

// On each host, the lowest rank that is present checks whether a debugger holds the absent ones.
void views::report_held(const proposal& message, reply& own) const {
  const process_id self = node_.self();
  std::vector<process_id> missing;
  for (const process_id each : peers_.living()) {
    if (each == self || peers_.asleep(each) || !peers_.same_host(each, self))
      continue;
    if (!message.present.contains(each))
      missing.push_back(each);
    else if (index_of(each) < index_of(self))
      return;
  }
  for (const process_id each : missing)
    if (message.present.contains(self) && held_by_debugger(peers_.at(index_of(each))->pid))
      own.held.push_back(each);
}

void views::on_update(const std::optional<record>& before, const record& now) {
  note_running();
  const bool led = now.id == current_leader() || (followed_ && followed_->id == now.id);
  voters_.on_update(before, now, lease_.held(), promise_from_now());
  promises_.on_update(now, promise_from_now());
  neighbours_.on_update(now);
  leader_.on_update(now);
  if (now.id == node_.self()) {
    leader_.resign();
    rounds_.clear();
    followed_.reset();
    lease_.give_up();
    if (now.asleep()) {
      leave_end_ = this->now() + now.leave;
      return;
    }
    if (this->now() < leave_end_)
      voters_.on_timely_resume();
    last_beat_ = last_renewal_ = last_majority_ = this->now();
    lease_.allow_grace(this->now() + times_.lease());
  }
  // When a whole job ends, acting at once would dial those that are about to leave too. So that
  // waits for the next beat, or until somebody asks for the view.
  follows_on_demand_ = now.state == member_state::left && calls_.empty();
  if (!takes_part() || follows_on_demand_)
    return;
  succeeds_leader_ |= led;
  after_update_.start_by({});
  answer_calls();
}

void views::follow_update() {
  if (!takes_part())
    return;
  neighbours_.attach();
  // Rank 0 follows itself until its first beat.
  if (leader_.active() ||
      ((std::exchange(succeeds_leader_, false) || followed_) && current_leader() == node_.self()))
    confirm();
}

void views::on_resume(duration leave) {
  uninformed_until_ = now() + leave;
  lease_.allow_grace(uninformed_until_ + times_.lease());
}

// -- The lease -----------------------------------------------------------------------------------

void views::on_grant(const proposal& message, const grant::findings& found, time_point lease_end) {
  if (!takes_part())
    return;
  // A leader that was held up may count replies from long ago.
  if (found.majority != 0 && message.id.leader == current_leader())
    last_majority_ =
        std::max(last_majority_, leader_.active() ? lease_end - times_.lease() : now());
  if (found.informed != 0)
    uninformed_until_ = {};
  if (found.agreed == peers_.current()) {
    agreed_ = found.agreed.view;
    if (found.settled != 0)
      voters_.settle();
  }
  // Where members are removed without a majority, a process that was held up first reads what the
  // others have sent it.
  const bool credible =
      (found.majority != 0 && needs_majority()) || lease_end - times_.lease() > woke_ + times_.beat;
  if (message.present.contains(node_.self()) && lease_end > now() && credible) {
    last_renewal_ = now();
    // The grace period goes on if a delayed round leaves too little time to get another.
    lease_.renew(lease_end, lease_end - now() > times_.lease() / 2);
  }
  if (found.loser.from == node_.self() && peers_.awake(found.loser.to))
    owner_.give_way_to(found.loser.to);
  answer_calls();
}

duration views::lease_left() const {
  if (!enabled())
    return node_.stopped() ? duration::zero() : duration::max();
  return lease_.left();
}

// A process that was held up could not renew its lease, and the others may have been held up with
// it. It has no lease meanwhile, but gets the time to ask for one.
void views::note_running() {
  const duration lost = now() - std::exchange(last_beat_, now()) - own_times_.beat;
  if (lost < own_times_.beat || !takes_part())
    return;
  woke_ = now();
  promises_.postpone(lost);
  for (auto& [peer, since] : starved_for_)
    since += lost;
  last_renewal_ = std::min(now(), last_renewal_ + lost);
  if (lease_.deadline() < now() + 3 * times_.beat)
    lease_.allow_grace(now() + times_.lease());
}

bool views::about_to_lapse() const {
  return enabled() && takes_part() && now() - last_beat_ < 2 * own_times_.beat &&
         lease_.deadline() < now() + 2 * times_.beat && needs_majority();
}

void views::check_lease() {
  note_running();
  if (now() < lease_.deadline())
    return lease_.start_timer();
  // Once a voter has agreed to remove the leader, it gets no lease, and nobody else removes it.
  if (needs_majority() || leader_.is_barred(node_.self()))
    return owner_.lose_majority();
  lease_.check_again_in(times_.lease());
}

// -- Users' calls --------------------------------------------------------------------------------

void views::start(operation& op) {
  if (winding_down_)
    return op.fail(node_.why_stopped());
  calls_.push_back(op);
  answer_calls();
  if (std::exchange(follows_on_demand_, false) && !calls_.empty())
    after_update_.start_by({});
}

void views::answer_calls() {
  const std::uint64_t number = peers_.current().view;
  if (calls_.empty() || (enabled() && (agreed_ != number || !lease_.held())))
    return;
  membership_view current{number};
  for (const process_id each : peers_.living())
    current.members.push_back(public_form(each));
  while (!calls_.empty()) {
    operation& op = take_front(calls_);
    op.owner = std::make_unique<holder_of<membership_view>>(membership_view{current});
    op.succeed();
  }
}

} // namespace tutti::detail
