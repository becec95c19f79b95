// Makes communicators from a parent: duplicate, split, subset, pair and merge. In one allgather,
// the ranks exchange their requests and new contexts. Then each works out the same group.

#include "collectives/communicator/arguments.hpp"
#include "collectives/communicator/communicator_actor.hpp"
#include "collectives/communicator/communicator_manager.hpp"
#include "collectives/communicator/split_request.hpp"
#include "runtime/topology/topology.hpp"

#include <tutti/communicator.hpp>

#include <fmt/core.h>

#include <set>

namespace tutti::detail {

struct creation final : collective {
  using purpose = split_request::purpose;

  creation(const communicator& parent, const char* verb)
      : collective(parent.actor_->node()), node_ref(parent.held_->node),
        parent_actor(*parent.actor_), among(parent_actor.ranks()), called(verb) {}

  std::string describe() const override { return called; }

  request<communicator> refuse(std::string cause) {
    fail({errc::invalid_argument, std::move(cause)}, {});
    return request<communicator>{request_base{this}};
  }

  request<communicator> start(split_request ours, const call_options& options);
  request<communicator> start_subset(std::span<const rank> ours, std::span<const rank> theirs,
                                     const call_options& options);
  void conclude() override;

  /// Retires the new context, so that ranks that did make the communicator find this one gone.
  void give_up() override;

  /// `node_ref` and `manager` belong to the new communicator's poller.
  std::shared_ptr<node_context> node_ref;
  communicator_actor& parent_actor;
  communicator_manager* manager = &parent_actor.manager();
  /// The ranks that take part.
  rank_table among;
  const char* called;
  std::vector<split_request> requests;
};

request<communicator> creation::start(split_request ours, const call_options& options) {
  const auto context = node_ref->new_context();
  if (!context)
    return refuse(contexts_used_up);
  ours.context = *context;
  requests.resize(among.everybody());
  requests[among.self] = ours;
  shape = {
      .task = {.kind = collective_kind::allgather, .self = among.self, .ranks = among.everybody()},
      .direct = true,
      .any_first = true};
  operand all{{std::as_writable_bytes(std::span{requests})}};
  bind_buffers(*this, nullptr, all);
  data = {};
  apply_key(*this, options);
  return request<communicator>{parent_actor.node().start_at(parent_actor, this, options.limit)};
}

request<communicator> creation::start_subset(std::span<const rank> ours,
                                             std::span<const rank> theirs,
                                             const call_options& options) {
  const rank_table& parent = parent_actor.ranks();
  if (parent.remote_size() != 0)
    return refuse("merge the two groups first");
  among = {.self = -1, .size = static_cast<int>(ours.size())};
  std::set<rank> seen;
  std::uint64_t digest = 0;
  for (const auto side : {ours, theirs}) {
    std::uint64_t hash = 0;
    for (const rank each : side) {
      if (each < 0 || each >= parent.size)
        return refuse(fmt::format("rank {} is named, but the ranks are 0 to {}", each.value(),
                                  parent.size - 1));
      if (!seen.insert(each).second)
        return refuse(fmt::format("rank {} is named twice", each.value()));
      if (each == parent.self)
        among.self = among.everybody();
      among.members.push_back(parent.members[each.value()]);
      hash = extend_hash(hash, each.value());
    }
    digest += hash;
  }
  if (among.self < 0 || among.self >= among.size)
    return refuse(fmt::format("the caller, rank {}, is not in its own group", parent.self));
  keep().members = among.members;
  return start({.what = purpose::subset, .colour = {digest}}, options);
}

void creation::give_up() {
  const context_id unused = requests[among.self].context;
  if (manager == &parent_actor.manager())
    return manager->close(unused);
  manager->node().run_locked([there = manager, unused] { there->close(unused); });
}

void creation::conclude() {
  auto made = group_from_requests(among, requests);
  if (made)
    return manager->deliver(*this, std::move(node_ref), std::move(*made));
  const process_id peer = among.members[made.error().index].id;
  give_up();
  fail({errc::mismatch, fmt::format("{} and rank {} differ in the {}", node->peers().describe(peer),
                                    rank_of(node->self()), made.error().differs_in)},
       rank_of(peer));
}

} // namespace tutti::detail

namespace tutti {

using detail::creation;

request<communicator> communicator::duplicate(call_options options) const {
  return (new creation{*this, "duplicate"})->start({creation::purpose::split}, options);
}

request<communicator> communicator::duplicate(poller_id on, call_options options) const {
  auto* call = new creation{*this, "duplicate"};
  const auto index = static_cast<std::size_t>(on);
  const auto all = actor_->node().pollers();
  if (index >= all.size())
    return call->refuse(fmt::format("there is no poller {}; the setting pollers gives this node {}",
                                    index, all.size()));
  call->node_ref = {held_->node, all[index]};
  call->manager = &actor_->manager().on_poller(index);
  return call->start({.what = creation::purpose::move, .colour = {index}}, options);
}

request<communicator> communicator::split(int colour, int order, call_options options) const {
  return (new creation{*this, "split"})
      ->start({.what = creation::purpose::split,
               .colour = {static_cast<std::uint32_t>(colour)},
               .order = order},
              options);
}

request<communicator> communicator::split(locality by, int order, call_options options) const {
  const detail::node_context& node = actor_->node();
  const auto host = static_cast<std::uint64_t>(node.peers().host_of(node.self()));
  const auto within = by == locality::host ? std::nullopt : detail::numa_node_of_this_thread();
  return (new creation{*this, "split"})
      ->start({.what = creation::purpose::split,
               // The second word of a caller's colour is 0, so this colour equals none of those.
               .colour = {host,
                          std::uint64_t{1} << 32 | static_cast<std::uint32_t>(within.value_or(-1))},
               .order = order},
              options);
}

request<communicator> communicator::subset(std::span<const tutti::rank> chosen, tutti::key name,
                                           deadline limit) const {
  return (new creation{*this, "subset"})->start_subset(chosen, {}, {name, limit});
}

request<communicator> communicator::pair(std::span<const tutti::rank> ours,
                                         std::span<const tutti::rank> theirs, tutti::key name,
                                         deadline limit) const {
  auto* call = new creation{*this, "pair"};
  return theirs.empty() ? call->refuse("the other group is empty")
                        : call->start_subset(ours, theirs, {name, limit});
}

request<communicator> communicator::merge(bool last, call_options options) const {
  auto* call = new creation{*this, "merge"};
  return remote_size() == 0
             ? call->refuse("there is only one group")
             : call->start({.what = creation::purpose::merge, .order = last ? 1 : 0}, options);
}

} // namespace tutti
