#include "actors/membership/agreement/leader.hpp"

namespace tutti::detail {

namespace {

// A debugger that steps lets its process run for moments, so a hold counts for this long.
constexpr int beats_of_a_hold = 4;

constexpr std::size_t most_open_ballots = 64;

} // namespace

leader::leader(actor_timer::mailbox& timers, const parts& given, client& owner)
    : parts_(given), owner_(owner), arbiter_(given.peers, given.connect_timeout / given.times.beat),
      extra_round_(timers, given.loop, [this] { start_extra_round(); }),
      reply_timer_(timers, given.loop, [this] {
        for (ballot& each : ballots_)
          count_votes(each);
      }) {}

void leader::beat() {
  active_ = true;
  heard_[0] = std::exchange(heard_[1], {});
  std::erase_if(held_, [this](const auto& each) {
    return parts_.loop.now() - each.second > beats_of_a_hold * parts_.times.beat;
  });
  arbiter_.beat(present());
  may_propose_removals_ = true;
  start_round({});
}

void leader::hurry() {
  if (!active_)
    return;
  round_due_ = true;
  extra_round_.start_by({});
}

// The rounds that are open may still be granted.
void leader::resign() {
  active_ = round_due_ = removals_due_ = false;
  heard_ = {};
  held_.clear();
  arbiter_.clear();
  extra_round_.stop();
}

void leader::on_update(const record& update) {
  if (update.id == parts_.self)
    ballots_.clear();
  for (ballot& each : ballots_) {
    each.changed.insert(update.id);
    each.consenting.erase(update.id);
  }
  if (update.state != member_state::alive) {
    barred_.erase(update.id);
    held_.erase(update.id);
  }
  // The member that has gone may be the one that a majority lacked.
  reply_timer_.start_by(parts_.times.reply_timeout());
}

// -- Proposing -----------------------------------------------------------------------------------

// A new leader has heard from nobody, so its first round renews no lease but its own. That keeps a
// change of leader from putting off the removal of those who have been silent.
rank_set leader::present() const {
  rank_set all = heard_[0];
  all.merge(heard_[1]);
  all.insert(parts_.self);
  for (const process_id each : barred_)
    all.erase(each);
  return all;
}

std::vector<process_id> leader::expired() const {
  // The other voters had the last round a little later than we did.
  const time_point limit = parts_.loop.now() - parts_.times.margin() / 2;
  const rank_set here = present();
  std::vector<process_id> found;
  for (const process_id each : parts_.peers.living())
    if (found.size() < proposal::most_removals && each != parts_.self && !here.contains(each) &&
        !held_.contains(each) && parts_.promises.promised_until(each) <= limit &&
        (parts_.peers.asleep(each) ? owner_.overdue(each) : owner_.informed()))
      found.push_back(each);
  return found;
}

void leader::start_extra_round() {
  auto removals = std::exchange(removals_due_, false) ? expired() : std::vector<process_id>{};
  if (!removals.empty())
    start_round(std::move(removals));
  // A vote on removals may fail, so it does not stand in for an ordinary round.
  if (round_due_)
    start_round({});
}

void leader::start_round(std::vector<process_id> removals) {
  const time_point now = parts_.loop.now();
  round_due_ &= !removals.empty();
  while (!ballots_.empty() && (ballots_.size() >= most_open_ballots ||
                               now - ballots_.front().began > parts_.times.lease()))
    ballots_.pop_front();
  const ballot& open = ballots_.emplace_back(
      ballot{++serial_, now, parts_.peers.current(), present(), std::move(removals)});
  parts_.carrier.lead({{parts_.self, open.serial},
                       owner_.own_claim(),
                       parts_.times.beat.count(),
                       open.present,
                       open.removals,
                       arbiter_.disputes()});
}

// -- Counting ------------------------------------------------------------------------------------

void leader::on_replies(const reply& merged) {
  const auto open = std::ranges::find(ballots_, merged.id.serial, &ballot::serial);
  if (open == ballots_.end())
    return;
  if (merged.consent != 0) {
    open->consenting.merge(merged.ranks);
    open->consenting.subtract(open->changed);
  } else {
    open->dissent = true;
  }
  if (active_) {
    heard_[1].merge(merged.ranks);
    for (const complaint& each : merged.complaints)
      arbiter_.hear(each);
    for (const process_id each : merged.held)
      if (parts_.peers.awake(each))
        held_[each] = parts_.loop.now();
    for (const process_id each : merged.barred)
      if (parts_.peers.state_of(each) == member_state::alive)
        barred_.insert(each);
    // A member that replies again needs its lease soon.
    if (present().words != ballots_.back().present.words) {
      rank_set newly = present();
      newly.subtract(ballots_.back().present);
      if (!newly.empty() || merged.consent == 0) {
        round_due_ = true;
        extra_round_.start_by(ballots_.back().began + parts_.times.reply_timeout() -
                              parts_.loop.now());
      }
    }
  }
  count_votes(*open);
}

void leader::count_votes(ballot& open) {
  const time_point now = parts_.loop.now();
  // A process that a debugger holds is on the side of the member that sees it, and votes nowhere
  // else.
  rank_set ayes = open.consenting;
  for (const auto& [who, seen] : held_)
    ayes.insert(who);
  if (owner_.cut_off_by_shortage(ayes))
    return;
  const bool majority = parts_.voters.has_majority(ayes);
  const bool by_default = !owner_.needs_majority() && !open.dissent;
  const bool waited = now - open.began >= parts_.times.reply_timeout();
  if (by_default && !waited && (!majority || !open.removals.empty()))
    reply_timer_.start_by(open.began + parts_.times.reply_timeout() - now);
  if (!majority && !(by_default && waited))
    return;

  grant::findings found{.majority = majority};
  const auto living = parts_.peers.living();
  const auto all_who_are_awake = [&](auto condition) {
    return std::ranges::all_of(
        living, [&](process_id each) { return parts_.peers.asleep(each) || condition(each); });
  };
  // Without a majority, a silent member may have used this view's number for other members.
  if (open.version == parts_.peers.current() &&
      (majority || all_who_are_awake([&](process_id each) { return ayes.contains(each); }))) {
    found.agreed = open.version;
    found.settled = all_who_are_awake([&](process_id each) {
      return open.consenting.contains(each) || parts_.promises.promised_until(each) <= now;
    });
  }
  found.informed = owner_.informed() || all_who_are_awake([&](process_id each) {
                     return open.consenting.contains(each);
                   });
  if (active_ && open.serial == serial_)
    found.loser = arbiter_.loser(open.present);
  parts_.carrier.conclude({parts_.self, open.serial}, found, open.began + parts_.times.lease());

  if (!std::exchange(open.confirmed, true) && active_) {
    owner_.on_confirmed(open.began);
    if (std::exchange(may_propose_removals_, false) && !expired().empty()) {
      removals_due_ = true;
      extra_round_.start_by({});
    }
  }
  if (parts_.voters.may_remove(ayes, now) || (by_default && waited))
    for (const process_id each : std::exchange(open.removals, {}))
      owner_.remove(each);
}

} // namespace tutti::detail
