// The calls of MPI's fault-tolerance extension, ULFM.

#include "apps/mpi/communicators/communicator.hpp"

#include <algorithm>

namespace tutti::detail::mpi {

namespace {

members in_job(const comm_object& comm, const std::vector<rank>& ranks) {
  const auto all = comm.ranks.job_ranks();
  members those;
  for (const rank each : ranks)
    those.push_back(all[each.value()].value());
  return those;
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
  return_handle(into, child_of(parent, must(parent.ranks.shrink().wait())));
}

void comm_agree(MPI_Comm handle, int* flag) {
  comm_object& comm = comm_of(handle);
  const auto outcome = must(comm.ranks.agree(static_cast<std::uint32_t>(pointee(flag))).wait());
  *flag = static_cast<int>(outcome.flags);
  if (outcome.absent.empty())
    return;
  comm.failures.known(outcome.absent);
  const members absent = in_job(comm, outcome.absent);
  // All ranks must return the same code, so they agree on whether each had acknowledged these.
  const auto ranks = translate_ranks(in_job(comm, comm.failures.acknowledged()), absent);
  auto expected =
      must(comm.ranks.agree(std::ranges::count(ranks, MPI_UNDEFINED) == 0).wait()).flags;
  // In an intercommunicator, each group has learnt only the other group's flags.
  if (comm.inter)
    expected &= must(comm.ranks.agree(expected).wait()).flags;
  if (expected == 0)
    fail(MPIX_ERR_PROC_FAILED, "rank {} of the job has gone", absent.front());
}

void comm_get_failed(MPI_Comm handle, MPI_Group* into) {
  comm_object& comm = comm_of(handle);
  return_group(into, in_job(comm, comm.failures.known()));
}

void comm_ack_failed(MPI_Comm comm, int count, int* acknowledged) {
  if (count < 0)
    fail(MPI_ERR_ARG, "the number of failures is {}", count);
  auto& total = pointee(acknowledged);
  total = static_cast<int>(comm_of(comm).failures.acknowledge(count));
}

void comm_failure_ack(MPI_Comm comm) {
  comm_of(comm).failures.acknowledge(SIZE_MAX);
}

void comm_failure_get_acked(MPI_Comm handle, MPI_Group* into) {
  const comm_object& comm = comm_of(handle);
  return_group(into, in_job(comm, comm.failures.acknowledged()));
}

} // namespace calls

} // namespace

} // namespace tutti::detail::mpi

#include "fault_tolerance.entries"
