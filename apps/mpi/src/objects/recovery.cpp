// The calls of MPI's fault-tolerance extension.

#include "comm.hpp"

#include <algorithm>

namespace tutti::detail::mpi {

namespace {

members in_job(const comm_object& comm, const std::vector<rank>& places) {
  const auto all = comm.ranks.job_ranks();
  members those;
  for (const rank each : places)
    those.push_back(all[each.value()].value());
  return those;
}

/// Those that an agreement has found absent stay so, whether or not this rank has noticed yet.
members known_failures(comm_object& comm, const members& more = {}) {
  members lost = in_job(comm, must(comm.ranks.lost_ranks().wait()));
  lost.insert(lost.end(), more.begin(), more.end());
  const std::scoped_lock lock{bookkeeping};
  for (const int each : lost)
    if (std::ranges::count(comm.failures, each) == 0)
      comm.failures.push_back(each);
  return comm.failures;
}

members acknowledged_failures(const comm_object& comm) {
  const std::scoped_lock lock{bookkeeping};
  return {comm.failures.begin(), comm.failures.begin() + comm.acknowledged};
}

namespace calls {

void comm_revoke(MPI_Comm handle) {
  const comm_object& comm = comm_of(handle);
  comm.ranks.revoke();
  if (comm.neighbourhood)
    comm.neighbourhood->revoke();
}

void comm_is_revoked(MPI_Comm comm, int* flag) {
  pointee(flag) = comm_of(comm).ranks.revoked();
}

void comm_shrink(MPI_Comm comm, MPI_Comm* into) {
  const comm_object& parent = comm_of(comm);
  hand_out(into, child_of(parent, must(parent.ranks.shrink().wait())));
}

void comm_agree(MPI_Comm handle, int* flag) {
  comm_object& comm = comm_of(handle);
  const auto outcome = must(comm.ranks.agree(static_cast<std::uint32_t>(pointee(flag))).wait());
  *flag = static_cast<int>(outcome.flags);
  if (outcome.absent.empty())
    return;
  const members absent = in_job(comm, outcome.absent);
  known_failures(comm, absent);
  // All return the same code, so they agree again on whether each had acknowledged these.
  const auto places = places_in(acknowledged_failures(comm), absent);
  auto expected =
      must(comm.ranks.agree(std::ranges::count(places, MPI_UNDEFINED) == 0).wait()).flags;
  // Each of two groups has learnt only of the other.
  if (comm.inter)
    expected &= must(comm.ranks.agree(expected).wait()).flags;
  if (expected == 0)
    fail(MPIX_ERR_PROC_FAILED, "rank {} of the job has gone", absent.front());
}

void comm_get_failed(MPI_Comm comm, MPI_Group* into) {
  hand_out_group(into, known_failures(comm_of(comm)));
}

void comm_failure_ack(MPI_Comm handle) {
  comm_object& comm = comm_of(handle);
  const auto count = std::ssize(known_failures(comm));
  const std::scoped_lock lock{bookkeeping};
  comm.acknowledged = std::max(comm.acknowledged, count);
}

void comm_failure_get_acked(MPI_Comm comm, MPI_Group* into) {
  hand_out_group(into, acknowledged_failures(comm_of(comm)));
}

} // namespace calls

} // namespace

} // namespace tutti::detail::mpi

#include "recovery.entries"
