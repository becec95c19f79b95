#include "agreements.hpp"

#include "communicator_actor.hpp"
#include "pending.hpp"
#include "steward.hpp"

#include <tutti/agreement.hpp>

namespace tutti::detail {

namespace {

using rank_list = holder_of<std::vector<rank>>;

/// As a probe, it is cancelled when its request is dropped.
struct vigil final : operation {
  explicit vigil(node_core& home)
      : operation(home, operation_kind::probe, traffic::control, {.peer = envelope::any_peer}) {}

  std::string describe() const override { return "lost_ranks"; }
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
    keeper = &of;
    if (options.keyed)
      series = {call_id::series::by_key, static_cast<std::uint32_t>(options.key)};
  }

  bool shrinks() const { return ours.purposes == verdict::to_shrink; }
  std::string describe() const override { return shrinks() ? "shrink" : "agree"; }

  call_id series;
  verdict ours;
  std::shared_ptr<node_core> core;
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

operation* agreements::make_shrink(std::shared_ptr<node_core> core, const call_options& options) {
  auto* made = new call{*this, verdict::to_shrink, options};
  if (const auto context = core->new_context())
    made->ours.offers.push_back({seat_of(home_.ranks().self), *context});
  else
    made->fail({errc::invalid_argument, contexts_used_up}, {});
  made->core = std::move(core);
  return made;
}

operation* agreements::make_lost_ranks(std::size_t at_least) {
  auto* made = new vigil{home_.node()};
  made->keeper = this;
  made->word = at_least;
  if (std::cmp_greater_equal(at_least, home_.ranks().everybody()))
    made->fail({errc::invalid_argument, "there are not so many other ranks"}, {});
  return made;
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
  if (op.kind == operation_kind::probe) {
    vigils_.push_back(op);
  } else {
    auto& ours = static_cast<call&>(op);
    calls_.emplace(ours.series, &ours);
    if (!closed_)
      votes_.propose(ours.series, ours.ours);
  }
  follow_losses();
}

void agreements::give_up(operation& op, interruption why) {
  if (op.ended())
    return;
  op.unlink();
  op.fail(fault::of(why), {});
}

// -- Voting --------------------------------------------------------------------------------------

void agreements::send(seat to, vote text) {
  home_.mail().send(index_of(to), std::move(text));
}

void agreements::watch(seat neighbour) {
  home_.mail().watch(home_.ranks().members[index_of(neighbour)].place);
}

void agreements::on_vote(int from, const vote& text) {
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
    std::vector<rank> lost;
    for (const seat each : votes_.losses())
      lost.emplace_back(index_of(each));
    op.unlink();
    op.owner = std::make_unique<rank_list>(std::move(lost));
    op.succeed();
  }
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
  for (const operation& each : vigils_)
    out.add({each.describe() + home, "to go", {}, pending_list::need::any_program});
}

void agreements::close(const fault& why) {
  if (!closed_)
    closed_ = why;
  while (!vigils_.empty())
    take_front(vigils_).fail(*closed_, {});
  for (const auto& [series, op] : std::exchange(calls_, {})) {
    for (const verdict::offer& each : static_cast<call&>(*op).ours.offers)
      home_.staff().close(each.context);
    if (!op->ended())
      op->fail(*closed_, {});
  }
}

} // namespace tutti::detail
