#include "collectives/communicator/create_from_group.hpp"

#include "actors/core/pending_list.hpp"
#include "collectives/communicator/communicator_manager.hpp"

#include <tutti/communicator.hpp>

#include <fmt/core.h>

namespace tutti::detail {

namespace {

constexpr duration grace_period = std::chrono::seconds{1};
constexpr duration time_for_gossip = std::chrono::milliseconds{10};
constexpr std::size_t keys_remembered = 256;

// Stands for a context that is not known yet. No new communicator has the world's.
constexpr context_id not_registered = context_id::world;

} // namespace

struct group_creation::call final : operation {
  call(std::shared_ptr<node_context> of, communicator_manager& manager, tutti::key name)
      : operation(*of, operation_kind::collective, traffic::control, {.peer = envelope::any_peer}),
        node_ref(std::move(of)), key(static_cast<std::uint32_t>(name)),
        alarm([this, &manager] { manager.post<communicator_manager::creation_due>(this); }) {
    owning_actor = &manager;
  }

  std::string describe() const override { return "make a communicator"; }

  std::optional<std::string> take_list(std::span<const process> listed);

  bool leads() const { return leader == ranks.self; }

  member* find(process_id peer) {
    const auto index = ranks.index_of(peer);
    return index ? &ranks.members[*index] : nullptr;
  }

  /// The processes whose answer this one still waits for.
  std::set<process_id> missing() const {
    if (!leads())
      return {ranks.members[leader].id};
    std::set<process_id> all;
    for (const member& each : ranks.members)
      if (each.context == not_registered)
        all.insert(each.id);
    return all;
  }

  std::shared_ptr<node_context> node_ref;
  std::uint32_t key;
  std::uint64_t digest = 0;
  rank_table ranks;
  int leader = 0;
  /// Whether the node has heard of all that are listed.
  bool begun = false;
  time_point started;
  timer alarm;
};

/// Fills in the ranks from the caller's list. Returns what is wrong with the list, if anything.
std::optional<std::string> group_creation::call::take_list(std::span<const process> listed) {
  std::set<rank> seen;
  for (const auto [job_rank, incarnation] : listed) {
    if (static_cast<std::size_t>(job_rank.value()) >= most_ranks || incarnation > last_incarnation)
      return fmt::format("no job has rank {} with incarnation {}", job_rank.value(), incarnation);
    if (!seen.insert(job_rank).second)
      return fmt::format("rank {} is named twice", job_rank.value());
    const process_id each = process_at(job_rank.value(), incarnation);
    ranks.members.push_back({each, not_registered});
    digest = extend_hash(digest, static_cast<std::uint64_t>(each));
  }
  const auto self = ranks.index_of(node->self());
  if (!self)
    return fmt::format("the caller, rank {} with incarnation {}, is not in the list",
                       rank_of(node->self()), incarnation_of(node->self()));
  const auto context = node->new_context();
  if (!context)
    return contexts_used_up;
  ranks.self = *self;
  ranks.size = ranks.everybody();
  ranks.members[*self].context = *context;
  leader = static_cast<int>(std::ranges::min_element(ranks.members, {}, &member::id) -
                            ranks.members.begin());
  return std::nullopt;
}

group_creation::call* group_creation::find(std::uint32_t key) const {
  const auto found = pending_.find(key);
  return found != pending_.end() ? found->second : nullptr;
}

// -- Calling -------------------------------------------------------------------------------------

void group_creation::start(operation& op) {
  auto& ours = static_cast<call&>(op);
  if (!pending_.try_emplace(ours.key, &ours).second) {
    manager_.close(ours.ranks.context());
    return ours.fail({errc::invalid_argument, "a call with this key has not ended yet"}, {});
  }
  ours.started = manager_.node().loop().now();
  look_again(ours);
}

void group_creation::look_again(operation& op) {
  auto& ours = static_cast<call&>(op);
  node_context& node = manager_.node();
  std::optional<process_id> unknown;
  for (const member& each : ours.ranks.members) {
    const auto reason = manager_.loss(each.id);
    // A process that has left may have got its list of contexts before we got ours.
    if (reason && (!ours.begun || reason->why.code != errc::peer_left))
      return fail(ours, *reason);
    if (!node.peers().state_of(each.id))
      unknown = each.id;
  }
  if (unknown && node.loop().now() - ours.started >= node.values().connect_timeout)
    return fail(ours,
                {{errc::unreachable, fmt::format("rank {} with incarnation {} has not joined",
                                                 rank_of(*unknown), incarnation_of(*unknown))},
                 *unknown});
  node.loop().start(ours.alarm, unknown ? time_for_gossip : grace_period);
  if (!unknown)
    send_registrations(ours, std::exchange(ours.begun, true));
}

void group_creation::send_registrations(call& ours, bool insisting) {
  for (const process_id peer : ours.missing()) {
    manager_.watch(peer);
    manager_.send(
        peer, {{}, ours.ranks.context(), notice::registration{ours.key, ours.digest, insisting}});
  }
  complete_if_all_came(ours);
}

void group_creation::interrupt(operation& op, interruption why) {
  auto& ours = static_cast<call&>(op);
  const node_context& node = manager_.node();
  const int self = rank_of(node.self());
  if (why != interruption::deadline)
    return fail(ours, {{errc::cancelled, fmt::format("rank {} cancelled it", self)}, node.self()});
  auto waited_for = ours.missing();
  if (!ours.begun)
    std::erase_if(waited_for,
                  [&](process_id each) { return node.peers().state_of(each).has_value(); });
  fail(ours, deadline_passed(node, waited_for));
}

// -- Hearing -------------------------------------------------------------------------------------

bool group_creation::on_notice(process_id from, const notice& text) {
  if (const auto* registration = std::get_if<notice::registration>(&text.text))
    on_registration(from, text.from, *registration);
  else if (const auto* context_list = std::get_if<notice::context_list>(&text.text))
    on_context_list(from, *context_list);
  else if (const auto* refusal = std::get_if<notice::refusal>(&text.text))
    on_refusal(from, text, *refusal);
  else
    return false;
  return true;
}

void group_creation::on_registration(process_id from, context_id theirs,
                                     const notice::registration& text) {
  call* ours = find(text.key);
  if (ours != nullptr && ours->digest == text.digest) {
    member* sender = ours->find(from);
    if (sender == nullptr || !ours->begun || from == manager_.node().self())
      return;
    // A process's contexts only rise, so the highest belongs to its latest call.
    sender->context = std::max(sender->context, theirs);
    return ours->leads() ? complete_if_all_came(*ours) : send_registrations(*ours, false);
  }
  const auto past = std::ranges::find(past_, text.key, &record::key);
  if (!text.insists || (ours == nullptr && past == past_.end()))
    return;
  const node_context& node = manager_.node();
  if (ours != nullptr || past->digest != text.digest)
    refuse({from, theirs}, not_registered, text.key,
           {{errc::mismatch, fmt::format("{} and rank {} differ in the processes that they name",
                                         node.peers().describe(node.self()), rank_of(from))},
            node.self()});
  else if (past->failure)
    refuse({from, theirs}, not_registered, text.key, *past->failure);
}

void group_creation::complete_if_all_came(call& ours) {
  if (!ours.leads() ||
      std::ranges::count(ours.ranks.members, not_registered, &member::context) != 0)
    return;
  notice::context_list all{ours.key, ours.digest};
  for (const member& each : ours.ranks.members)
    all.contexts.push_back(each.context);
  for (const member& each : ours.ranks.members)
    if (each.id != manager_.node().self())
      manager_.send(each.id, {each.context, ours.ranks.context(), all});
  succeed(ours);
}

void group_creation::on_context_list(process_id from, const notice::context_list& text) {
  call* ours = find(text.key);
  if (ours == nullptr || !ours->begun || ours->leads() || ours->digest != text.digest ||
      from != ours->ranks.members[ours->leader].id)
    return;
  team& members = ours->ranks.members;
  if (text.contexts.size() != members.size() ||
      std::ranges::count(text.contexts, not_registered) != 0)
    return fail(*ours, loss_of(manager_.node(), from, {errc::protocol_error, "", "a bad roster"}));
  if (text.contexts[ours->ranks.self] != ours->ranks.context())
    return fail(*ours, {{errc::mismatch, "the others met an earlier call with this key"}, from});
  for (std::size_t i = 0; i < members.size(); ++i)
    members[i].context = text.contexts[i];
  succeed(*ours);
}

// A refusal may be about an earlier call with the key, so one of its contexts must fit this call.
void group_creation::on_refusal(process_id from, const notice& envelope,
                                const notice::refusal& text) {
  call* ours = find(text.key);
  const member* sender = ours != nullptr ? ours->find(from) : nullptr;
  if (sender != nullptr && (envelope.to == ours->ranks.context() ||
                            (envelope.from != not_registered && envelope.from == sender->context)))
    fail(*ours, {{text.why.code, text.why.cause},
                 ours->find(text.why.culprit) != nullptr ? text.why.culprit : from});
}

void group_creation::on_loss(const collective_failure& reason) {
  for (auto next = pending_.begin(); next != pending_.end();) {
    call& ours = *next++->second;
    if (ours.leads() ? ours.find(reason.culprit) != nullptr
                     : ours.missing().contains(reason.culprit))
      fail(ours, reason);
  }
}

// -- Ending --------------------------------------------------------------------------------------

void group_creation::refuse(member whom, context_id ours, std::uint32_t key,
                            const collective_failure& reason) {
  manager_.send(whom.id, {whom.context, ours, notice::refusal{key, notice_of(reason)}});
}

void group_creation::retire(call& ours, std::optional<collective_failure> failure) {
  ours.alarm.stop();
  pending_.erase(ours.key);
  std::erase_if(past_, [&](const record& each) { return each.key == ours.key; });
  if (past_.size() == keys_remembered)
    past_.erase(past_.begin());
  past_.push_back({ours.key, ours.digest, std::move(failure)});
}

void group_creation::succeed(call& ours) {
  retire(ours, std::nullopt);
  manager_.deliver(ours, std::move(ours.node_ref), std::move(ours.ranks));
}

void group_creation::fail(call& ours, const collective_failure& reason) {
  retire(ours, reason);
  const team& members = ours.ranks.members;
  for (int i = 0; ours.begun && i < ours.ranks.size; ++i)
    if (ours.leads() ? i != ours.leader && members[i].context != not_registered : i == ours.leader)
      refuse(members[i], ours.ranks.context(), ours.key, reason);
  manager_.close(ours.ranks.context());
  ours.fail(reason.why, rank_of(reason.culprit));
}

void group_creation::list_pending(pending_list& out) const {
  for (const auto& [key, each] : pending_) {
    const auto missing = each->missing();
    out.add({"communicator::of (key " + std::to_string(key) + ")", "",
             std::vector<process_id>(missing.begin(), missing.end())});
  }
}

void group_creation::stop() {
  while (!pending_.empty())
    fail(*pending_.begin()->second, stopped_during(manager_.node(), "it"));
}

} // namespace tutti::detail

namespace tutti {

request<communicator> communicator::of(const node& ours, std::span<const process> members,
                                       tutti::key name, deadline limit) {
  const auto manager = detail::communicator_manager::of(ours);
  auto* call = new detail::group_creation::call{{manager, &manager->node()}, *manager, name};
  if (auto mistake = call->take_list(members))
    call->fail({errc::invalid_argument, std::move(*mistake)}, {});
  return request<communicator>{manager->node().start(call, limit)};
}

} // namespace tutti
