#include "membership/views.hpp"

#include "admission/doorkeeper.hpp"
#include "membership/debugger.hpp"
#include "membership/membership.hpp"
#include "node_core.hpp"

#include <fmt/chrono.h>

namespace tutti::detail {

namespace {

// About so many members ping each end of a link that is in dispute.
constexpr std::size_t witnesses = 8;

constexpr int beats_before_pruning = 8;

} // namespace

// With `more`, it is destroyed as what it is. As a probe, it is cancelled when it is dropped.
views::call::call(node_core& home)
    : operation(home, operation_kind::probe, traffic::control, {.peer = envelope::any_peer}) {
  keeper = &home.members();
  more();
}

views::views(node_core& node, membership& owner, heartbeats& pulse)
    : node_(node), owner_(owner), pulse_(pulse), peers_(node.peers()),
      own_times_(timing::of(node.values().liveness_timeout)), times_(own_times_),
      voters_(peers_, node.self()), promises_(peers_, node.self(), promise_from_now()),
      neighbours_(node), rounds_(owner, node.loop(), node.self(), neighbours_, *this),
      leader_(owner,
              {node.loop(), peers_, node.self(), own_times_, node.values().connect_timeout, rounds_,
               voters_, promises_},
              *this),
      lease_end_(now()), grace_end_(now() + times_.lease()),
      lapse_(owner, node.loop(), [this] { check_lease(); }),
      after_news_(owner, node.loop(), [this] { follow_news(); }), last_majority_(now()),
      last_renewal_(now()), last_beat_(now()) {
  // The founders' promises run from their own starts, which may have been earlier than ours.
  if (peers_.as_founded(index_of(node.self()))) {
    lease_end_ = now() + times_.lease() / 2;
    agreed_ = peers_.current().view;
    followed_ = {process_at(0), {.unconfirmed = 0}, now()};
  }
}

time_point views::now() const {
  return node_.loop().now();
}

bool views::enabled() const {
  return node_.values().liveness_timeout != duration::zero();
}

bool views::takes_part() const {
  return !winding_down_ && peers_.awake(node_.self());
}

bool views::needs_majority() const {
  return node_.values().require_majority && !voters_.on_one_host();
}

bool views::informed() const {
  return now() >= uninformed_until_;
}

bool views::overdue(process_id who) const {
  return pulse_.overdue(who);
}

// On one host, the founders connect to their parents at the first beat, which a short job never
// reaches.
void views::open() {
  set_lease(lease_end_);
  if (agreed_ == 0 || needs_majority())
    neighbours_.attach();
}

void views::beat() {
  note_running();
  if (!takes_part())
    return;
  mend_overlay();
  if (should_lead()) {
    followed_.reset();
    times_ = own_times_;
    leader_.beat();
  }
}

void views::wind_down() {
  winding_down_ = true;
  lease_end_ = time_point{};
  lapse_.stop();
  leader_.resign();
  while (!calls_.empty())
    static_cast<operation&>(take_front(calls_)).fail(node_.why_stopped());
}

void views::stop() {
  wind_down();
  after_news_.stop();
  rounds_.clear();
}

// -- Who leads -----------------------------------------------------------------------------------

claim views::own_claim() const {
  const bool confirmed = leader_.active() && now() - last_majority_ < times_.election();
  const std::size_t doubts = voters_.doubts() + (informed() ? 0 : most_ranks);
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

bool views::follows(const proposal& text) {
  const process_id from = text.id.leader;
  if (from == node_.self() || !peers_.awake(from) || !peers_.awake(node_.self()))
    return false;
  const followed* current = live_leader();
  const bool loyal = now() - last_majority_ < times_.loyalty();
  if (leader_.active()) {
    if (loyal || own_claim() < text.strength)
      return false;
    leader_.resign();
  } else if (current != nullptr && current->id != from &&
             (loyal || current->strength < text.strength)) {
    return false;
  }
  if (current == nullptr || current->id != from)
    last_majority_ = std::min(last_majority_, now() - times_.loyalty());
  followed_ = {from, text.strength, now()};
  has_followed_ = true;
  times_ = {duration{text.beat_ns}};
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
  if (now() - began < times_.election() && node_.door() != nullptr)
    node_.door()->on_confirmed(began);
}

// -- The overlay ---------------------------------------------------------------------------------

void views::mend_overlay() {
  neighbours_.attach();
  // Trouble further up the tree is for those who are next to it to get round.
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

reply views::vote(const proposal& text) {
  note_running();
  reply own{.consent = promises_.vote(text, now())};
  own.ranks.insert(node_.self());
  own.barred.assign(promises_.barred().begin(), promises_.barred().end());
  all_present_ = std::ranges::all_of(peers_.living(), [&](process_id each) {
    return text.present.contains(each) || peers_.asleep(each);
  });
  if (!all_present_)
    report_held(text, own);
  witness(text);
  // A peer that is silent for all is left to the end of its lease.
  const auto in_dispute = [&](process_id who) {
    return std::ranges::any_of(
        text.disputes, [who](link_ends each) { return each.from == who || each.to == who; });
  };
  for (const complaint& each : owner_.complaints())
    if (text.present.contains(each.link.to) || in_dispute(each.link.to))
      own.complaints.push_back(each);
  return own;
}

void views::witness(const proposal& text) {
  if (!takes_part())
    return;
  const process_id self = node_.self();
  const std::size_t stride = peers_.size() / witnesses + 1;
  for (const auto [one, other] : text.disputes) {
    const bool chosen = one == self || other == self ||
                        (index_of(self) + index_of(one) + index_of(other)) % stride == 0;
    for (const process_id each : {one, other})
      if (chosen && each != self && peers_.awake(each))
        pulse_.probe_now(each);
  }
}

// On each host, the lowest rank that is present looks at those that are not.
void views::report_held(const proposal& text, reply& own) const {
  const process_id self = node_.self();
  std::vector<process_id> missing;
  for (const process_id each : peers_.living()) {
    if (each == self || peers_.asleep(each) || !peers_.same_host(each, self))
      continue;
    if (!text.present.contains(each))
      missing.push_back(each);
    else if (index_of(each) < index_of(self))
      return;
  }
  for (const process_id each : missing)
    if (text.present.contains(self) && held_by_debugger(peers_.at(index_of(each))->pid))
      own.held.push_back(each);
}

void views::remove(process_id who) {
  owner_.vote_out(who);
}

void views::on_news(const std::optional<record>& before, const record& now) {
  note_running();
  const bool led = now.id == current_leader() || (followed_ && followed_->id == now.id);
  voters_.on_news(before, now, leased(), promise_from_now());
  promises_.on_news(now, promise_from_now());
  neighbours_.on_news(now);
  leader_.on_news(now);
  if (now.id == node_.self()) {
    leader_.resign();
    rounds_.clear();
    followed_.reset();
    lease_end_ = time_point{};
    if (now.asleep()) {
      leave_end_ = this->now() + now.leave;
      lapse_.stop();
      return;
    }
    if (this->now() < leave_end_)
      voters_.on_timely_resume();
    last_beat_ = last_renewal_ = last_majority_ = this->now();
    grace_end_ = this->now() + times_.lease();
    set_lease({});
  }
  // When a whole job ends, acting at once would dial those that are about to leave too.
  if (!takes_part() || now.state == standing::left)
    return;
  succeeds_leader_ |= led;
  after_news_.start_by({});
  answer_calls();
}

void views::follow_news() {
  if (!takes_part())
    return;
  neighbours_.attach();
  if (leader_.active() ||
      (std::exchange(succeeds_leader_, false) && current_leader() == node_.self()))
    confirm();
}

void views::on_resume(duration leave) {
  uninformed_until_ = now() + leave;
  grace_end_ = uninformed_until_ + times_.lease();
  set_lease(lease_end_);
}

// -- The lease -----------------------------------------------------------------------------------

void views::on_grant(const proposal& text, const grant::findings& found, time_point lease_end) {
  if (!takes_part())
    return;
  // A leader that was held up may count replies from long ago.
  if (found.majority != 0 && text.id.leader == current_leader())
    last_majority_ =
        std::max(last_majority_, leader_.active() ? lease_end - times_.lease() : now());
  if (found.informed != 0)
    uninformed_until_ = {};
  if (found.agreed == peers_.current()) {
    agreed_ = found.agreed.view;
    if (found.settled != 0)
      voters_.settle();
  }
  // Without a majority, a process that was held up first reads what the others have sent it.
  const bool credible = found.majority != 0 || lease_end - times_.lease() > woke_ + times_.beat;
  if (text.present.contains(node_.self()) && lease_end > now() && credible) {
    last_renewal_ = now();
    // A round that was held up on its way leaves too little time to get another.
    if (lease_end - now() > times_.lease() / 2)
      grace_end_ = {};
    set_lease(std::max(lease_end, lease_end_.load()));
  }
  if (found.loser.from == node_.self() && peers_.awake(found.loser.to))
    owner_.give_way_to(found.loser.to);
  answer_calls();
}

duration views::lease_left() const {
  if (!enabled())
    return node_.stopped() ? duration::zero() : duration::max();
  return std::max(lease_end_.load(std::memory_order_relaxed) - now(), duration::zero());
}

void views::set_lease(time_point end) {
  lease_end_ = end;
  if (enabled())
    lapse_.start(std::max({end, grace_end_, now()}) - now());
}

// A process that was held up could not renew its lease, and the others may have been held up with
// it. It has no lease meanwhile, but gets the time to ask for one.
void views::note_running() {
  const duration lost = now() - std::exchange(last_beat_, now()) - own_times_.beat;
  if (lost < own_times_.beat || !takes_part())
    return;
  woke_ = now();
  promises_.postpone(lost);
  last_renewal_ = std::min(now(), last_renewal_ + lost);
  if (std::max(lease_end_.load(), grace_end_) < now() + 3 * times_.beat) {
    grace_end_ = now() + times_.lease();
    set_lease(lease_end_);
  }
}

bool views::about_to_lapse() const {
  return enabled() && takes_part() && now() - last_beat_ < 2 * own_times_.beat &&
         std::max(lease_end_.load(), grace_end_) < now() + 2 * times_.beat && needs_majority();
}

void views::check_lease() {
  note_running();
  if (now() < std::max(lease_end_.load(), grace_end_))
    return set_lease(lease_end_);
  // A leader that a voter has agreed to remove gets no lease again, and nobody else would remove
  // it.
  if (needs_majority() || leader_.is_barred(node_.self()))
    return owner_.lose_majority();
  lapse_.start(times_.lease());
}

// -- Users' calls --------------------------------------------------------------------------------

void views::start(call& op) {
  if (winding_down_)
    return op.fail(node_.why_stopped());
  calls_.push_back(op);
  answer_calls();
}

void views::answer_calls() {
  const std::uint64_t number = peers_.current().view;
  if (calls_.empty() || (enabled() && (agreed_ != number || !leased())))
    return;
  membership_view current{number};
  for (const process_id each : peers_.living())
    current.members.push_back(public_form(each));
  while (!calls_.empty()) {
    auto& op = static_cast<operation&>(take_front(calls_));
    op.owner = std::make_unique<holder_of<membership_view>>(membership_view{current});
    op.succeed();
  }
}

} // namespace tutti::detail
