#include "apps/mpi/requests/operation.hpp"

namespace tutti::detail::mpi {

void plain_operation::finish_with_error(const error& why, MPI_Status* into) {
  if (why.code() != errc::cancelled)
    fail(why);
  if (into != MPI_STATUS_IGNORE)
    cancelled_flag(*into) = 1;
}

void send_cancellation::want(request_view send) {
  if (!send.valid() || wanted())
    return;
  state_ = state::wanted;
  pending(send);
}

std::optional<request_view> send_cancellation::pending(request_view send) {
  if (!send.ended())
    return send;
  if (state_ == state::wanted) {
    asked_ = recall(send);
    state_ = state::asked;
  }
  if (!asked_.ended())
    return asked_;
  // If the recall fails, so has the send, or the peer has gone.
  if (state_ == state::asked)
    state_ = asked_.wait().value_or(false) ? state::recalled : state::too_late;
  return {};
}

void send_cancellation::finish(request_view send, MPI_Status* into) {
  while (const auto next = pending(send))
    must(wait_any(std::array{*next}));
  if (const auto outcome = wait_all(std::array{send}); !outcome)
    plain_operation::finish_with_error(outcome.error(), into);
  else if (state_ == state::recalled && into != MPI_STATUS_IGNORE)
    cancelled_flag(*into) = 1;
}

void receive_operation::finish_with_error(const error& why, MPI_Status* into) const {
  if (why.code() == errc::truncated)
    set_status(into, {posted.message().source, posted.message().tag, byte_count{capacity}});
  else
    set_empty_status(into);
  plain_operation::finish_with_error(why, into);
}

std::optional<request_view> exchange_operation::pending() const {
  for (const auto& each : receives)
    if (const auto next = each.pending())
      return next;
  for (const auto& each : sends)
    if (!each.posted.ended())
      return each.posted;
  return {};
}

int exchange_operation::peer() const {
  for (const auto& each : receives)
    if (!each.posted.ended())
      return each.sender;
  for (const auto& each : sends)
    if (!each.posted.ended())
      return each.receiver;
  return MPI_PROC_NULL;
}

void exchange_operation::cancel() const {
  for (const auto& each : receives)
    each.cancel();
  for (const auto& each : sends)
    each.posted.cancel();
}

void exchange_operation::finish(MPI_Status* into) {
  for (auto& each : sends)
    each.finish(into);
  for (auto& each : receives)
    each.finish(into);
}

} // namespace tutti::detail::mpi
