// New communicators. Each rank tells all others what it wishes and which context it has set aside,
// in one allgather; then each works out the same group.

#include "communicator_actor.hpp"
#include "posting.hpp"
#include "topology.hpp"

#include <tutti/communicator.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace tutti::detail {

struct creation final : collective {
  enum class purpose : std::uint32_t { split, subset, merge };

  struct wish {
    purpose what;
    context_id context;
    /// For a subset, a digest of its ranks.
    std::uint64_t colour = 0;
    std::int64_t order = 0;
  };

  creation(const communicator& parent, const char* verb)
      : collective(parent.actor_->node()), core(parent.held_->node), home(*parent.actor_),
        among(home.ranks()), called(verb) {}

  std::string describe() const override { return called; }

  request<communicator> refuse(std::string cause) {
    fail({errc::invalid_argument, std::move(cause)}, {});
    return request<communicator>{request_base{this}};
  }

  request<communicator> start(wish ours, const call_options& options);
  request<communicator> start_subset(std::span<const rank> ours, std::span<const rank> theirs,
                                     const call_options& options);
  void conclude() override;
  void append(rank_table& made, int first, int end) const;

  std::shared_ptr<node_core> core;
  communicator_actor& home;
  /// Those who take part.
  rank_table among;
  const char* called;
  std::vector<wish> wishes;
};

request<communicator> creation::start(wish ours, const call_options& options) {
  const auto context = core->new_context();
  if (!context)
    return refuse("this process has made 2^32 communicators, and their numbers are never reused");
  ours.context = *context;
  wishes.resize(among.everybody());
  wishes[among.self] = ours;
  shape = {
      .task = {.kind = collective_kind::allgather, .self = among.self, .ranks = among.everybody()},
      .direct = true,
      .any_first = true};
  operand all{{std::as_writable_bytes(std::span{wishes})}};
  lay_out(*this, nullptr, all);
  data = {};
  apply_key(*this, options);
  return request<communicator>{core->start_at(home, this, options.limit)};
}

request<communicator> creation::start_subset(std::span<const rank> ours,
                                             std::span<const rank> theirs,
                                             const call_options& options) {
  const rank_table& parent = home.ranks();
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
      hash = std::rotl((hash + each.value() + 1) * 0x9e3779b97f4a7c15, 29);
    }
    digest += hash;
  }
  if (among.self < 0 || among.self >= among.size)
    return refuse(fmt::format("the caller, rank {}, is not in its own group", parent.self));
  keep().members = among.members;
  return start({.what = purpose::subset, .colour = digest}, options);
}

/// Adds those of these ranks that have our colour.
void creation::append(rank_table& made, int first, int end) const {
  std::vector<int> ranks;
  for (int rank = first; rank < end; ++rank)
    if (wishes[rank].colour == wishes[among.self].colour)
      ranks.push_back(rank);
  std::ranges::sort(ranks, {}, [&](int rank) { return std::pair{wishes[rank].order, rank}; });
  for (const int rank : ranks) {
    if (rank == among.self)
      made.self = made.everybody();
    made.members.push_back({among.members[rank].place, wishes[rank].context});
  }
}

void creation::conclude() {
  const auto node_kept = std::move(core);
  const wish ours = wishes[among.self];
  for (int rank = 0; rank < among.everybody(); ++rank) {
    const wish& theirs = wishes[rank];
    const process_id peer = among.members[rank].place;
    if (theirs.what != ours.what || (ours.what == purpose::subset && theirs.colour != ours.colour))
      return fail({errc::mismatch,
                   fmt::format("{} and rank {} differ in the {}", node->peers().describe(peer),
                               index_of(node->self()),
                               theirs.what != ours.what ? "operation" : "ranks that they name")},
                  static_cast<int>(peer));
  }
  std::array sides{std::pair{0, among.size}, std::pair{among.size, among.everybody()}};
  if (ours.what == purpose::merge) {
    const auto precedence = [&](int first) {
      return std::pair{wishes[first].order, among.members[first].place};
    };
    if (precedence(among.size) < precedence(0))
      std::swap(sides[0], sides[1]);
  }
  rank_table made;
  append(made, sides[0].first, sides[0].second);
  made.size = made.everybody();
  append(made, sides[1].first, sides[1].second);
  if (ours.what == purpose::merge)
    made.size = made.everybody();
  auto& actor = node->adopt(std::make_unique<communicator_actor>(*node, std::move(made)));
  owner = std::make_unique<holder_of<communicator>>(
      communicator{std::make_shared<tenancy>(node_kept, actor)});
  succeed();
}

} // namespace tutti::detail

namespace tutti {

using detail::creation;

request<communicator> communicator::duplicate(call_options options) const {
  return (new creation{*this, "duplicate"})->start({creation::purpose::split}, options);
}

request<communicator> communicator::split(int colour, int order, call_options options) const {
  return (new creation{*this, "split"})
      ->start({.what = creation::purpose::split,
               .colour = static_cast<std::uint32_t>(colour),
               .order = order},
              options);
}

request<communicator> communicator::split(locality by, int order, call_options options) const {
  const detail::node_core& node = actor_->node();
  // Above the colours that a caller can give.
  const auto host = static_cast<std::uint64_t>(node.peers().host_of(node.self())) | 1;
  const auto within = by == locality::host ? std::nullopt : detail::numa_node_of_this_thread();
  return (new creation{*this, "split"})
      ->start({.what = creation::purpose::split,
               .colour = host << 32 | static_cast<std::uint32_t>(within.value_or(-1)),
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
