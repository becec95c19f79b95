// The calls of MPI's fault-tolerance extension, ULFM.

#include "apps/mpi/requests/background.hpp"
#include "apps/mpi/requests/request.hpp"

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

/// One call of `MPIX_Comm_agree`. After a death it takes further rounds, which have a key of their
/// own, since the next call may have begun by then.
class agreement_call {
public:
  agreement_call(comm_object& comm, int* flag)
      : comm_(comm), flag_(pointee(flag)), acknowledged_(comm.failures.acknowledged()),
        further_rounds_{internal_bit | internal_bit / 2 | comm.agreement_count++},
        first_round_(comm.ranks.agree(static_cast<std::uint32_t>(flag_))) {}

  void await() {
    outcome_ = must(first_round_.wait());
    if (outcome_.absent.empty())
      return;
    comm_.failures.known(outcome_.absent);
    // All ranks must return the same code, so they agree on whether each had acknowledged these.
    expected_ = agree_on(std::ranges::all_of(
        outcome_.absent, [&](rank each) { return std::ranges::count(acknowledged_, each) != 0; }));
    // In an intercommunicator, each group has learnt only the other group's flags.
    if (comm_.inter)
      expected_ &= agree_on(expected_);
  }

  void report() const {
    flag_ = static_cast<int>(outcome_.flags);
    if (!expected_)
      fail(MPIX_ERR_PROC_FAILED, "rank {} of the job has gone", in_job(comm_, outcome_.absent)[0]);
  }

private:
  bool agree_on(bool claim) const {
    return must(comm_.ranks.agree(claim ? 1 : 0, further_rounds_).wait()).flags != 0;
  }

  comm_object& comm_;
  int& flag_;
  failure_log::ranks acknowledged_;
  key further_rounds_;
  request<agreement> first_round_;
  agreement outcome_;
  bool expected_ = true;
};

/// The further rounds go on while the program does something else.
struct agreement_operation : background_operation {
  std::unique_ptr<work_queue> runner;
};

struct shrink_operation : single_operation<communicator> {
  void cancel() const {}

  void finish(MPI_Status* status) {
    set_empty_status(status);
    if (into != nullptr)
      return_handle(std::exchange(into, nullptr), child_of(*parent, must(posted.wait())));
  }

  const comm_object* parent;
  MPI_Comm* into;
};

shrink_operation post_shrink(const comm_object& parent, MPI_Comm* into) {
  pointee(into) = MPI_COMM_NULL;
  return {{parent.ranks.shrink()}, &parent, into};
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
  post_shrink(comm_of(comm), into).finish(MPI_STATUS_IGNORE);
}

void comm_ishrink(MPI_Comm comm, MPI_Comm* into, MPI_Request* started) {
  run(immediate{started}, comm_of(comm), [&] { return post_shrink(comm_of(comm), into); });
}

void comm_agree(MPI_Comm comm, int* flag) {
  agreement_call call{comm_of(comm), flag};
  call.await();
  call.report();
}

void comm_iagree(MPI_Comm comm, int* flag, MPI_Request* started) {
  run(immediate{started}, comm_of(comm), [&] {
    const auto call = std::make_shared<agreement_call>(comm_of(comm), flag);
    const auto report = [call] {
      call->report();
      return 0;
    };
    auto runner = std::make_unique<work_queue>();
    return agreement_operation{runner->post([call] { call->await(); }, report), std::move(runner)};
  });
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
