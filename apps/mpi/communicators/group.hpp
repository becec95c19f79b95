#pragma once

#include "apps/mpi/base/session.hpp"

namespace tutti::detail::mpi {

/// Processes, by their ranks in the job.
using members = std::vector<int>;

/// The object behind an `MPI_Group`. It never changes, so any thread may use it.
struct group_object final : object {
  static constexpr object_kind own_kind = object_kind::group;
  using handle_type = MPI_Group;

  group_object(members given, ref<session_object> from)
      : object(own_kind), ranks(std::move(given)), session(std::move(from)) {}

  const members ranks;
  /// The session that it stems from, if any.
  const ref<session_object> session;
};

inline const members& members_of(MPI_Group group) {
  return object_of<group_object>(group).ranks;
}

inline const ref<session_object>& origin_of(MPI_Group group) {
  return object_of<group_object>(group).session;
}

void return_group(MPI_Group* into, members ranks, ref<session_object> session = {});

/// Members, with an index that finds the rank of each in log N steps.
class indexed_members {
public:
  explicit indexed_members(members all = {});

  const members& all() const { return all_; }

  /// The rank of each of `those`, or `MPI_UNDEFINED`.
  std::vector<int> ranks_of(const members& those) const;

  /// The rank of each member of `group`. Fails if one is not among these, which the error calls
  /// `what`.
  std::vector<int> ranks_of_all(MPI_Group group, const char* what) const;

private:
  members all_;
  /// Their ranks, in the order of the members.
  std::vector<int> sorted_;
};

/// The rank of this process in `group`, or `MPI_UNDEFINED`.
int own_rank(MPI_Group group);

/// `MPI_IDENT`, `MPI_SIMILAR` or `MPI_UNEQUAL`.
int compare_members(const members& a, const members& b);

} // namespace tutti::detail::mpi
