#include "collectives/recovery/agreements.hpp"

#include "actors/core/pending.hpp"
#include "collectives/communicator/communicator_actor.hpp"
#include "collectives/communicator/communicator_manager.hpp"

#include <tutti/agreement.hpp>

namespace tutti::detail {

namespace {

using rank_list = holder_of<std::vector<rank>>;

/// As a probe, it is cancelled when its request is dropped.
struct vigil final : operation {
  enum class purpose : std::uint8_t { lost_ranks, dead_ranks, until_gone, abstain };

  vigil(node_context& home, agreements& of, purpose what, std::uint64_t argument)
      : operation(home, operation_kind::probe, traffic::control, {.peer = envelope::any_peer}) {
    owning_actor = &of;
    cookie = static_cast<std::uint32_t>(what);
    word = argument;
  }

  static purpose purpose_of(const operation& op) { return static_cast<purpose>(op.cookie); }

  std::string describe() const override {
    return std::array{"lost_ranks", "dead_ranks", "until_gone", "abstain"}.at(cookie);
  }
};
static_assert(sizeof(vigil) == sizeof(operation), "it is freed as one");

seat first_seat_in(const rank_table& ranks) {
  const bool second =
      ranks.remote_size() != 0 && ranks.members[ranks.size].place < ranks.members[0].place;
  return second ? ranks.remote_size() : 0;
}

} // namespace

struct agreements::call final : operation {
  call(agreements& of, verdict::purpose purpose, const call_options& options)
      : operation(of.home_.node(), operation_kind::collective, traffic::control,
                  {.peer = envelope::any_peer}),
        ours{purpose} {
    owning_actor = &of;
    if (options.keyed)
      series = {call_id::series::by_key, static_cast<std::uint32_t>(options.key)};
  }

  bool shrinks() const { return ours.purposes == verdict::to_shrink; }
  std::string describe() const override { return shrinks() ? "shrink" : "agree"; }

  call_id series;
  verdict ours;
  std::shared_ptr<node_context> core;
};

agreements::agreements(communicator_actor& home)
    : home_(home), first_seat_(first_seat_in(home.ranks())),
      votes_(seat_of(home.ranks().self), home.ranks().everybody(), *this) {}

seat agreements::seat_of(int index) const {
  return (first_seat_ + index) % home_.ranks().everybody();
}

int agreements::index_of(seat place) const {
  const int all = home_.ranks().everybody();
  return static_cast<int>((place + all - first_seat_) % all);
}

// -- Calling -------------------------------------------------------------------------------------

operation* agreements::make_agree(std::uint64_t flags, const call_options& options) {
  auto* made = new call{*this, verdict::to_agree, options};
  made->ours.flags[first_seat_ == 0 ? 0 : 1] = flags;
  return made;
}

operation* agreements::make_shrink(std::shared_ptr<node_context> core,
                                   const call_options& options) {
  auto* made = new call{*this, verdict::to_shrink, options};
  if (const auto context = core->new_context())
    made->ours.offers.push_back({seat_of(home_.ranks().self), *context});
  else
    made->fail({errc::invalid_argument, contexts_used_up}, {});
  made->core = std::move(core);
  return made;
}

operation* agreements::make_lost_ranks(std::size_t at_least) {
  auto* made = new vigil{home_.node(), *this, vigil::purpose::lost_ranks, at_least};
  if (std::cmp_greater_equal(at_least, home_.ranks().everybody()))
    made->fail({errc::invalid_argument, "there are not so many other ranks"}, {});
  return made;
}

operation* agreements::make_dead_ranks(std::size_t at_least) {
  operation* made = make_lost_ranks(at_least);
  made->cookie = static_cast<std::uint32_t>(vigil::purpose::dead_ranks);
  return made;
}

operation* agreements::make_until_gone(source_filter who) {
  const auto peers = home_.peers().size();
  const auto place = who.is_any() ? 0 : static_cast<std::size_t>(who.only().value());
  const auto index = home_.ranks().members.size() - peers + place;
  auto* made = new vigil{home_.node(), *this, vigil::purpose::until_gone,
                         who.is_any() ? absences::every_peer : index};
  if (place >= peers)
    made->fail({errc::invalid_argument, "there is no such rank"}, {});
  return made;
}

operation* agreements::make_abstain() {
  return new vigil{home_.node(), *this, vigil::purpose::abstain, 0};
}

void agreements::accept(operation& op) {
  home_.post<communicator_actor::agreeing>(op);
}

void agreements::interrupt(operation_ref op, interruption why) {
  home_.post<communicator_actor::not_agreeing>(std::move(op), why);
}

void agreements::start(operation& op) {
  // Whatever failure the caller has seen, the outcome has to show it.
  take_stock();
  if (op.kind != operation_kind::probe) {
    auto& ours = static_cast<call&>(op);
    calls_.emplace(ours.series, &ours);
    if (!closed_)
      votes_.propose(ours.series, ours.ours);
  } else if (vigil::purpose_of(op) == vigil::purpose::until_gone) {
    absences_.await(op);
  } else if (vigil::purpose_of(op) == vigil::purpose::abstain) {
    absences_.abstain(op);
  } else {
    vigils_.push_back(op);
  }
  follow_losses();
}

void agreements::give_up(operation& op, interruption why) {
  if (op.ended())
    return;
  op.unlink();
  op.fail(fault::of(why), {});
  if (!closed_)
    absences_.review();
}

// -- Voting --------------------------------------------------------------------------------------

void agreements::send(seat to, vote text) {
  home_.mail().send(index_of(to), std::move(text));
}

void agreements::watch(seat neighbour) {
  home_.mail().watch(home_.ranks().members[index_of(neighbour)].place);
}

void agreements::on_vote(int from, const vote& text) {
  if (!votes_.takes_part_in(text))
    on_missed_call();
  // One that talks nonsense would hold up the agreement for ever.
  if (!closed_ && !votes_.on_vote(seat_of(from), text))
    on_gone(from);
  follow_losses();
}

void agreements::on_gone(int index) {
  if (!closed_ && index != home_.ranks().self)
    votes_.lose(std::array{seat_of(index)});
  follow_losses();
}

void agreements::on_missed_call() {
  if (absences_.abstaining())
    close({errc::peer_left, "this rank abstains, and another has needed it"});
}

void agreements::take_stock() {
  const rank_table& ranks = home_.ranks();
  std::vector<seat> gone;
  for (int i = 0; i < ranks.everybody() && !closed_; ++i)
    if (i != ranks.self && !has_gone(i) && home_.staff().loss(ranks.members[i].place))
      gone.push_back(seat_of(i));
  votes_.lose(gone);
  follow_losses();
}

void agreements::follow_losses() {
  if (closed_ || votes_.excluded())
    return close({errc::expelled, "the other ranks count this one as gone"});
  for (auto next = vigils_.begin(); next != vigils_.end();) {
    operation& op = *next++;
    if (votes_.losses().size() < op.word)
      continue;
    auto lost = list_lost(vigil::purpose_of(op) == vigil::purpose::dead_ranks);
    if (lost.size() < op.word)
      continue;
    op.unlink();
    op.owner = std::make_unique<rank_list>(std::move(lost));
    op.succeed();
  }
  absences_.review();
}

std::vector<rank> agreements::list_lost(bool only_dead) const {
  std::vector<rank> lost;
  for (const seat each : votes_.losses()) {
    const process_id peer = home_.ranks().members[index_of(each)].place;
    if (!only_dead || home_.node().peers().standing_of(peer) == standing::died)
      lost.emplace_back(index_of(each));
  }
  return lost;
}

// -- Ending --------------------------------------------------------------------------------------

void agreements::on_decided(call_id series, const verdict& value) {
  const operation_ref op = std::move(calls_.extract(calls_.lower_bound(series)).mapped());
  auto& ours = static_cast<call&>(*op);
  if (!ours.ended() && value.purposes != ours.ours.purposes)
    ours.fail({errc::mismatch, "some ranks called agree, and others shrink"}, {});
  if (ours.shrinks())
    return conclude_shrink(ours, value);
  if (ours.ended())
    return;
  const bool of_second = home_.ranks().remote_size() != 0 && first_seat_ == 0;
  agreement outcome{value.flags[of_second ? 1 : 0]};
  for (const seat each : value.absent)
    outcome.absent.emplace_back(index_of(each));
  std::ranges::sort(outcome.absent);
  ours.owner = std::make_unique<holder_of<agreement>>(std::move(outcome));
  ours.succeed();
}

void agreements::conclude_shrink(call& ours, const verdict& value) {
  const rank_table& old = home_.ranks();
  const verdict::offer own = ours.ours.offers.front();
  if (!ours.ended() && !std::ranges::binary_search(value.offers, own))
    ours.fail({errc::protocol_error, "the outcome lacks this rank"}, {});
  if (ours.ended())
    return home_.staff().close(own.context);
  auto offers = value.offers;
  std::ranges::sort(offers, {}, [&](const verdict::offer& each) { return index_of(each.by); });
  rank_table made;
  for (const auto& [by, context] : offers) {
    if (by == own.by)
      made.self = made.everybody();
    made.size += index_of(by) < old.size ? 1 : 0;
    made.members.push_back({old.members[index_of(by)].place, context});
  }
  home_.staff().deliver(ours, std::move(ours.core), std::move(made));
}

void agreements::list_pending(pending_list& out) const {
  const auto home = " (" + pending_list::name_of(home_.context()) + ")";
  for (const auto& [series, op] : calls_) {
    if (op->ended())
      continue;
    pending_operation entry{op->describe() + home, "to vote"};
    for (const seat each : votes_.awaited(series))
      entry.awaited.push_back(home_.ranks().members[index_of(each)].place);
    out.add(std::move(entry));
  }
  // The other vigils stand beside an operation that says better what is waited for.
  for (const operation& each : vigils_)
    if (vigil::purpose_of(each) == vigil::purpose::lost_ranks)
      out.add({each.describe() + home, "to go", {}, pending_list::need::any_program});
}

void agreements::close(const fault& why) {
  if (!closed_)
    closed_ = why;
  while (!vigils_.empty())
    take_front(vigils_).fail(*closed_, {});
  absences_.close(*closed_);
  for (const auto& [series, op] : std::exchange(calls_, {})) {
    for (const verdict::offer& each : static_cast<call&>(*op).ours.offers)
      home_.staff().close(each.context);
    if (!op->ended())
      op->fail(*closed_, {});
  }
}

} // namespace tutti::detail
