#include "apps/mpi/core/comm.hpp"

#include <algorithm>
#include <map>

namespace tutti::detail::mpi {

namespace {

/// Those of `all` that are, or are not, in `others`.
members filtered(const members& all, const members& others, bool wanted) {
  const auto places = places_in(others, all);
  members kept;
  for (std::size_t i = 0; i < all.size(); ++i)
    if ((places[i] != MPI_UNDEFINED) == wanted)
      kept.push_back(all[i]);
  return kept;
}

int member_at(const members& all, MPI_Count place) {
  if (static_cast<std::size_t>(place) >= all.size())
    fail(MPI_ERR_RANK, "a group of {} has no rank {}", all.size(), place);
  return all[place];
}

/// Collects members of a group, each at most once.
struct choice {
  explicit choice(MPI_Group group) : all(members_of(group)), taken(all.size()) {}

  void add(MPI_Count place) {
    chosen.push_back(member_at(all, place));
    if (taken[place])
      fail(MPI_ERR_RANK, "rank {} is named twice", place);
    taken[place] = true;
  }

  const members& all;
  std::vector<bool> taken;
  members chosen;
};

members listed(MPI_Group group, int count, const int* places) {
  choice made{group};
  for (const int place : array_of(places, count))
    made.add(place);
  return made.chosen;
}

members in_ranges(MPI_Group group, int count, int (*ranges)[3]) {
  choice made{group};
  for (const auto& [first, last, stride] : array_of(ranges, count)) {
    if (stride == 0 || (stride > 0 ? first > last : first < last))
      fail(MPI_ERR_ARG, "steps of {} do not lead from {} to {}", stride, first, last);
    for (MPI_Count place = first; stride > 0 ? place <= last : place >= last; place += stride)
      made.add(place);
  }
  return made.chosen;
}

namespace calls {

void group_size(MPI_Group group, int* size) {
  pointee(size) = static_cast<int>(members_of(group).size());
}

void group_rank(MPI_Group group, int* place) {
  pointee(place) = places_in(members_of(group), {running_node().rank().value()})[0];
}

void group_translate_ranks(MPI_Group from, int count, const int* given, MPI_Group to, int* into) {
  members named;
  for (const int place : array_of(given, count))
    named.push_back(place == MPI_PROC_NULL ? place : member_at(members_of(from), place));
  const auto places = places_in(members_of(to), named);
  for (int i = 0; int& place : array_of(into, count)) {
    place = named[i] == MPI_PROC_NULL ? named[i] : places[i];
    ++i;
  }
}

void group_compare(MPI_Group a, MPI_Group b, int* outcome) {
  pointee(outcome) = compare_members(members_of(a), members_of(b));
}

void group_union(MPI_Group a, MPI_Group b, MPI_Group* into) {
  members all = members_of(a);
  std::ranges::copy(filtered(members_of(b), all, false), std::back_inserter(all));
  hand_out_group(into, all);
}

void group_intersection(MPI_Group a, MPI_Group b, MPI_Group* into) {
  hand_out_group(into, filtered(members_of(a), members_of(b), true));
}

void group_difference(MPI_Group a, MPI_Group b, MPI_Group* into) {
  hand_out_group(into, filtered(members_of(a), members_of(b), false));
}

void group_incl(MPI_Group group, int count, const int* places, MPI_Group* into) {
  hand_out_group(into, listed(group, count, places));
}

void group_excl(MPI_Group group, int count, const int* places, MPI_Group* into) {
  hand_out_group(into, filtered(members_of(group), listed(group, count, places), false));
}

void group_range_incl(MPI_Group group, int count, int (*ranges)[3], MPI_Group* into) {
  hand_out_group(into, in_ranges(group, count, ranges));
}

void group_range_excl(MPI_Group group, int count, int (*ranges)[3], MPI_Group* into) {
  hand_out_group(into, filtered(members_of(group), in_ranges(group, count, ranges), false));
}

void group_free(MPI_Group* group) {
  take_back<group_object>(group, MPI_GROUP_NULL);
}

} // namespace calls

} // namespace

void hand_out_group(MPI_Group* into, members ranks) {
  if (ranks.empty())
    pointee(into) = MPI_GROUP_EMPTY;
  else
    hand_out(into, make<group_object>(std::move(ranks)));
}

std::vector<int> places_in(const members& to, const members& those) {
  std::map<int, int> index;
  for (const int each : to)
    index.emplace(each, static_cast<int>(index.size()));
  std::vector<int> places;
  for (const int each : those) {
    const auto known = index.find(each);
    places.push_back(known == index.end() ? int{MPI_UNDEFINED} : known->second);
  }
  return places;
}

int compare_members(const members& a, const members& b) {
  if (a == b)
    return MPI_IDENT;
  return a.size() == b.size() && filtered(a, b, false).empty() ? MPI_SIMILAR : MPI_UNEQUAL;
}

} // namespace tutti::detail::mpi

#include "groups.entries"
