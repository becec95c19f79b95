#include "collectives/recovery/agreements.hpp"

#include "actors/core/pending_list.hpp"

#include <tutti/agreement.hpp>

namespace tutti::detail {

namespace {

/// A call that waits for ranks to go. Its kind is `probe`, so dropping its request cancels it.
struct loss_wait final : operation {
  enum class purpose : std::uint8_t { lost_ranks, dead_ranks, until_gone, abstain };

  loss_wait(node_context& poller, agreements& of, purpose what, std::uint64_t argument)
      : operation(poller, operation_kind::probe, traffic::control, {.peer = envelope::any_peer}) {
    owning_actor = &of;
    cookie = static_cast<std::uint32_t>(what);
    word = argument;
  }

  static purpose purpose_of(const operation& op) { return static_cast<purpose>(op.cookie); }

  std::string describe() const override {
    return std::array{"lost_ranks", "dead_ranks", "until_gone", "abstain"}.at(cookie);
  }
};
static_assert(sizeof(loss_wait) == sizeof(operation), "it is freed as one");

voter_id first_voter_in(const rank_table& ranks) {
  const bool second =
      ranks.remote_size() != 0 && ranks.members[ranks.size].id < ranks.members[0].id;
  return second ? ranks.remote_size() : 0;
}

} // namespace

struct agreements::call final : operation {
  call(agreements& of, agreement_value::purpose purpose, const call_options& options)
      : operation(of.runner_.node(), operation_kind::collective, traffic::control,
                  {.peer = envelope::any_peer}),
        ours{purpose} {
    owning_actor = &of;
    if (options.keyed)
      series = {call_id::series::by_key, static_cast<std::uint32_t>(options.key)};
  }

  bool shrinks() const { return ours.purposes == agreement_value::to_shrink; }
  std::string describe() const override { return shrinks() ? "shrink" : "agree"; }

  call_id series;
  agreement_value ours;
  std::shared_ptr<node_context> node_ref;
};

agreements::agreements(call_runner& runner, notice_sender& sender, manager_services& manager)
    : runner_(runner), sender_(sender), manager_(manager),
      first_voter_(first_voter_in(runner.ranks())),
      votes_(voter_of(runner.ranks().self), runner.ranks().everybody(), *this) {}

voter_id agreements::voter_of(int index) const {
  return (first_voter_ + index) % runner_.ranks().everybody();
}

int agreements::index_of(voter_id place) const {
  const int all = runner_.ranks().everybody();
  return static_cast<int>((place + all - first_voter_) % all);
}

// -- Calling -------------------------------------------------------------------------------------

operation* agreements::make_agree(std::uint64_t flags, const call_options& options) {
  auto* made = new call{*this, agreement_value::to_agree, options};
  made->ours.flags[first_voter_ == 0 ? 0 : 1] = flags;
  return made;
}

operation* agreements::make_shrink(std::shared_ptr<node_context> node_ref,
                                   const call_options& options) {
  auto* made = new call{*this, agreement_value::to_shrink, options};
  if (const auto context = node_ref->new_context())
    made->ours.offers.push_back({voter_of(runner_.ranks().self), *context});
  else
    made->fail({errc::invalid_argument, contexts_used_up}, {});
  made->node_ref = std::move(node_ref);
  return made;
}

operation* agreements::make_lost_ranks(std::size_t at_least, bool only_dead) {
  const auto what = only_dead ? loss_wait::purpose::dead_ranks : loss_wait::purpose::lost_ranks;
  auto* made = new loss_wait{runner_.node(), *this, what, at_least};
  if (std::cmp_greater_equal(at_least, runner_.ranks().everybody()))
    made->fail({errc::invalid_argument, "there are not so many other ranks"}, {});
  return made;
}

operation* agreements::make_until_gone(source_filter who) {
  const auto peers = runner_.ranks().peers().size();
  const auto place = who.is_any() ? 0 : static_cast<std::size_t>(who.only().value());
  const auto index = runner_.ranks().members.size() - peers + place;
  auto* made = new loss_wait{runner_.node(), *this, loss_wait::purpose::until_gone,
                             who.is_any() ? departure_tracker::every_peer : index};
  if (place >= peers)
    made->fail({errc::invalid_argument, "there is no such rank"}, {});
  return made;
}

operation* agreements::make_abstain() {
  return new loss_wait{runner_.node(), *this, loss_wait::purpose::abstain, 0};
}

void agreements::accept(operation& op) {
  runner_.enqueue([this, &op] { start(op); });
}

void agreements::interrupt(operation_ref op, interruption why) {
  runner_.enqueue([this, op = std::move(op), why] { give_up(*op, why); });
}

void agreements::start(operation& op) {
  // Whatever failure the caller has seen, the outcome has to show it.
  collect_losses();
  if (op.kind != operation_kind::probe) {
    auto& ours = static_cast<call&>(op);
    calls_.emplace(ours.series, &ours);
    if (!closed_)
      votes_.propose(ours.series, ours.ours);
  } else if (loss_wait::purpose_of(op) == loss_wait::purpose::until_gone) {
    departures_.await(op);
  } else if (loss_wait::purpose_of(op) == loss_wait::purpose::abstain) {
    departures_.abstain(op);
  } else {
    loss_waits_.push_back(op);
  }
  follow_losses();
}

void agreements::give_up(operation& op, interruption why) {
  if (op.ended())
    return;
  op.unlink();
  op.fail(fault::of(why), {});
  if (!closed_)
    departures_.review();
}

// -- Voting --------------------------------------------------------------------------------------

void agreements::send(voter_id to, vote text) {
  sender_.send(index_of(to), std::move(text));
}

void agreements::watch(voter_id neighbour) {
  sender_.watch(runner_.ranks().members[index_of(neighbour)].id);
}

void agreements::on_vote(int from, const vote& text) {
  if (!votes_.takes_part_in(text))
    on_missed_call();
  // A rank that sends an invalid vote counts as gone, or it would hold up the agreement for ever.
  if (!closed_ && !votes_.on_vote(voter_of(from), text))
    on_gone(from);
  follow_losses();
}

void agreements::on_gone(int index) {
  if (!closed_ && index != runner_.ranks().self)
    votes_.lose(std::array{voter_of(index)});
  follow_losses();
}

void agreements::on_missed_call() {
  if (departures_.abstaining())
    close({errc::peer_left, "this rank abstains, and another has needed it"});
}

void agreements::collect_losses() {
  const rank_table& ranks = runner_.ranks();
  std::vector<voter_id> gone;
  for (int i = 0; i < ranks.everybody() && !closed_; ++i)
    if (i != ranks.self && !has_gone(i) && manager_.loss(ranks.members[i].id))
      gone.push_back(voter_of(i));
  votes_.lose(gone);
  follow_losses();
}

void agreements::follow_losses() {
  if (closed_ || votes_.excluded())
    return close({errc::expelled, "the other ranks count this one as gone"});
  for (auto next = loss_waits_.begin(); next != loss_waits_.end();) {
    operation& op = *next++;
    if (votes_.losses().size() < op.word)
      continue;
    auto lost = list_lost(loss_wait::purpose_of(op) == loss_wait::purpose::dead_ranks);
    if (lost.size() < op.word)
      continue;
    op.unlink();
    op.owner = std::make_unique<holder_of<std::vector<rank>>>(std::move(lost));
    op.succeed();
  }
  departures_.review();
}

std::vector<rank> agreements::list_lost(bool only_dead) const {
  std::vector<rank> lost;
  for (const voter_id each : votes_.losses()) {
    const process_id peer = runner_.ranks().members[index_of(each)].id;
    if (!only_dead || runner_.node().peers().state_of(peer) == member_state::died)
      lost.emplace_back(index_of(each));
  }
  return lost;
}

// -- Ending --------------------------------------------------------------------------------------

void agreements::on_decided(call_id series, const agreement_value& value) {
  const operation_ref op = std::move(calls_.extract(calls_.lower_bound(series)).mapped());
  auto& ours = static_cast<call&>(*op);
  if (!ours.ended() && value.purposes != ours.ours.purposes)
    ours.fail({errc::mismatch, "some ranks called agree, and others shrink"}, {});
  if (ours.shrinks())
    return conclude_shrink(ours, value);
  if (ours.ended())
    return;
  const bool of_second = runner_.ranks().remote_size() != 0 && first_voter_ == 0;
  agreement outcome{value.flags[of_second ? 1 : 0]};
  for (const voter_id each : value.absent)
    outcome.absent.emplace_back(index_of(each));
  std::ranges::sort(outcome.absent);
  ours.owner = std::make_unique<holder_of<agreement>>(std::move(outcome));
  ours.succeed();
}

void agreements::conclude_shrink(call& ours, const agreement_value& value) {
  const rank_table& old = runner_.ranks();
  const agreement_value::offer own = ours.ours.offers.front();
  if (!ours.ended() && !std::ranges::binary_search(value.offers, own))
    ours.fail({errc::protocol_error, "the outcome lacks this rank"}, {});
  if (ours.ended())
    return manager_.close(own.context);
  auto offers = value.offers;
  std::ranges::sort(offers, {},
                    [&](const agreement_value::offer& each) { return index_of(each.by); });
  rank_table made;
  for (const auto& [by, context] : offers) {
    if (by == own.by)
      made.self = made.everybody();
    made.size += index_of(by) < old.size ? 1 : 0;
    made.members.push_back({old.members[index_of(by)].id, context});
  }
  manager_.deliver(ours, std::move(ours.node_ref), std::move(made));
}

void agreements::list_pending(pending_list& out) const {
  const auto suffix = " (" + pending_list::name_of(runner_.context()) + ")";
  for (const auto& [series, op] : calls_) {
    if (op->ended())
      continue;
    pending_operation entry{op->describe() + suffix, "to vote"};
    for (const voter_id each : votes_.awaited(series))
      entry.awaited.push_back(runner_.ranks().members[index_of(each)].id);
    out.add(std::move(entry));
  }
  // The other waits accompany an operation that says better what is waited for.
  for (const operation& each : loss_waits_)
    if (loss_wait::purpose_of(each) == loss_wait::purpose::lost_ranks)
      out.add({each.describe() + suffix, "to go", {}, pending_list::need::any_program});
}

void agreements::close(const fault& why) {
  if (!closed_)
    closed_ = why;
  while (!loss_waits_.empty())
    take_front(loss_waits_).fail(*closed_, {});
  departures_.close(*closed_);
  for (const auto& [series, op] : std::exchange(calls_, {})) {
    for (const agreement_value::offer& each : static_cast<call&>(*op).ours.offers)
      manager_.close(each.context);
    if (!op->ended())
      op->fail(*closed_, {});
  }
}

} // namespace tutti::detail
