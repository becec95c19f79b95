#include "apps/mpi/communicators/group.hpp"

#include "apps/mpi/base/process_state.hpp"

#include <algorithm>
#include <numeric>

namespace tutti::detail::mpi {

namespace {

// A program may use it before `MPI_Init`, even from the constructors of its globals.
[[gnu::constructor]] void predefine_empty_group() {
  predefine(MPI_GROUP_EMPTY, new group_object{{}, {}});
}

/// The members of `all` that are in `others` if `wanted`, and otherwise those that are not.
members filtered(const members& all, const members& others, bool wanted) {
  const auto ranks = indexed_members{others}.ranks_of(all);
  members kept;
  for (std::size_t i = 0; i < all.size(); ++i)
    if ((ranks[i] != MPI_UNDEFINED) == wanted)
      kept.push_back(all[i]);
  return kept;
}

int member_at(const members& all, MPI_Count rank) {
  if (static_cast<std::size_t>(rank) >= all.size())
    fail(MPI_ERR_RANK, "a group of {} has no rank {}", all.size(), rank);
  return all[rank];
}

/// Collects members of a group, each at most once.
struct choice {
  explicit choice(MPI_Group group) : all(members_of(group)), taken(all.size()) {}

  void add(MPI_Count rank) {
    chosen.push_back(member_at(all, rank));
    if (taken[rank])
      fail(MPI_ERR_RANK, "rank {} is named twice", rank);
    taken[rank] = true;
  }

  const members& all;
  std::vector<bool> taken;
  members chosen;
};

members listed(MPI_Group group, int count, const int* ranks) {
  choice made{group};
  for (const int rank : array_of(ranks, count))
    made.add(rank);
  return made.chosen;
}

members in_ranges(MPI_Group group, int count, int (*ranges)[3]) {
  choice made{group};
  for (const auto& [first, last, stride] : array_of(ranges, count)) {
    if (stride == 0 || (stride > 0 ? first > last : first < last))
      fail(MPI_ERR_ARG, "steps of {} do not lead from {} to {}", stride, first, last);
    for (MPI_Count rank = first; stride > 0 ? rank <= last : rank >= last; rank += stride)
      made.add(rank);
  }
  return made.chosen;
}

namespace calls {

void group_size(MPI_Group group, int* size) {
  pointee(size) = static_cast<int>(members_of(group).size());
}

void group_rank(MPI_Group group, int* rank) {
  pointee(rank) = own_rank(group);
}

void group_translate_ranks(MPI_Group from, int count, const int* given, MPI_Group to, int* into) {
  members named;
  for (const int rank : array_of(given, count))
    named.push_back(rank == MPI_PROC_NULL ? rank : member_at(members_of(from), rank));
  const auto ranks = indexed_members{members_of(to)}.ranks_of(named);
  std::ranges::transform(named, ranks, array_of(into, count).begin(), [](int member, int rank) {
    return member == MPI_PROC_NULL ? member : rank;
  });
}

void group_compare(MPI_Group a, MPI_Group b, int* outcome) {
  pointee(outcome) = compare_members(members_of(a), members_of(b));
}

void group_union(MPI_Group a, MPI_Group b, MPI_Group* into) {
  members all = members_of(a);
  std::ranges::copy(filtered(members_of(b), all, false), std::back_inserter(all));
  return_group(into, all, origin_of(members_of(a).empty() ? b : a));
}

void group_intersection(MPI_Group a, MPI_Group b, MPI_Group* into) {
  return_group(into, filtered(members_of(a), members_of(b), true), origin_of(a));
}

void group_difference(MPI_Group a, MPI_Group b, MPI_Group* into) {
  return_group(into, filtered(members_of(a), members_of(b), false), origin_of(a));
}

void group_incl(MPI_Group group, int count, const int* ranks, MPI_Group* into) {
  return_group(into, listed(group, count, ranks), origin_of(group));
}

void group_excl(MPI_Group group, int count, const int* ranks, MPI_Group* into) {
  return_group(into, filtered(members_of(group), listed(group, count, ranks), false),
               origin_of(group));
}

void group_range_incl(MPI_Group group, int count, int (*ranges)[3], MPI_Group* into) {
  return_group(into, in_ranges(group, count, ranges), origin_of(group));
}

void group_range_excl(MPI_Group group, int count, int (*ranges)[3], MPI_Group* into) {
  return_group(into, filtered(members_of(group), in_ranges(group, count, ranges), false),
               origin_of(group));
}

void group_free(MPI_Group* group) {
  take_handle<group_object>(group, MPI_GROUP_NULL);
}

} // namespace calls

} // namespace

void return_group(MPI_Group* into, members ranks, ref<session_object> session) {
  if (ranks.empty())
    pointee(into) = MPI_GROUP_EMPTY;
  else
    return_handle(into, make<group_object>(std::move(ranks), std::move(session)));
}

indexed_members::indexed_members(members all) : all_(std::move(all)), sorted_(all_.size()) {
  std::iota(sorted_.begin(), sorted_.end(), 0);
  std::ranges::sort(sorted_, {}, [this](int rank) { return all_[rank]; });
}

std::vector<int> indexed_members::ranks_of(const members& those) const {
  std::vector<int> ranks;
  ranks.reserve(those.size());
  for (const int each : those) {
    const auto found =
        std::ranges::equal_range(sorted_, each, {}, [this](int rank) { return all_[rank]; });
    ranks.push_back(found.empty() ? int{MPI_UNDEFINED} : found.front());
  }
  return ranks;
}

std::vector<int> indexed_members::ranks_of_all(MPI_Group group, const char* what) const {
  auto ranks = ranks_of(members_of(group));
  if (std::ranges::count(ranks, MPI_UNDEFINED) != 0)
    fail(MPI_ERR_GROUP, "the group has processes that are not in the {}", what);
  return ranks;
}

int own_rank(MPI_Group group) {
  const members& all = members_of(group);
  const auto found = std::ranges::find(all, running_node().rank().value());
  return found == all.end() ? int{MPI_UNDEFINED} : static_cast<int>(found - all.begin());
}

int compare_members(const members& a, const members& b) {
  if (a == b)
    return MPI_IDENT;
  return a.size() == b.size() && filtered(a, b, false).empty() ? MPI_SIMILAR : MPI_UNEQUAL;
}

} // namespace tutti::detail::mpi

#include "group.entries"
