// One-sided reads and writes over a fabric's channel.

#include "runtime/base/failure.hpp"
#include "transports/fabric/connection.hpp"

namespace tutti::detail::fabric {

namespace {

constexpr int most_accesses = 64;

} // namespace

result<std::unique_ptr<imported_memory>> connection::import(byte_view descriptor) {
  if (phase_ != phase::open)
    return failure(errc::unreachable, "import a key", "the connection is not open");
  return first_->import(descriptor).map_error([](std::string cause) {
    return error{errc::protocol_error, "import a key", std::move(cause)};
  });
}

send_status connection::write(imported_memory& to, std::uint64_t offset, byte_view from,
                              transfer_sink& sink) {
  const std::span only_read{const_cast<std::byte*>(from.data()), from.size()};
  return transfer(task::type::write, to, offset, only_read, sink);
}

send_status connection::read(imported_memory& from, std::uint64_t offset, std::span<std::byte> into,
                             transfer_sink& sink) {
  return transfer(task::type::read, from, offset, into, sink);
}

send_status connection::transfer(task::type kind, const imported_memory& remote,
                                 std::uint64_t offset, std::span<std::byte> local,
                                 transfer_sink& sink) {
  if (const auto room = room_for(accesses_ < most_accesses); room != send_status::done)
    return room;
  auto registered =
      worker_.register_local(0, local, kind == task::type::write ? use::source : use::target);
  if (!registered)
    return send_status::failed;
  task& op = worker_.new_task(kind, *this);
  op.own_registration = std::move(*registered);
  op.local = op.own_registration.get();
  op.bytes = local;
  op.remote = &remote;
  op.offset = offset;
  op.sink = &sink;
  const auto status = start(op);
  if (status == send_status::posted)
    ++accesses_;
  else
    worker_.free(op);
  return status;
}

// A library reports a death a moment before the control socket does, and less clearly. So a failure
// is held back for that moment, in which the channel may close with the better cause.
void connection::end_access(transfer_sink& waiter, const std::string& failure) {
  --accesses_;
  if (failure.empty())
    return waiter.on_transferred({});
  failed_accesses_.emplace_back(&waiter, failure);
  if (!failure_delay_.is_linked())
    worker_.owner().start(failure_delay_, std::chrono::milliseconds{100});
}

void connection::report_failed_accesses() {
  if (phase_ == phase::open)
    for (const auto& [waiter, cause] : std::exchange(failed_accesses_, {}))
      waiter->on_transferred(cause);
}

void connection::abandon() {
  failed_accesses_.clear();
  if (peer_ != nullptr)
    worker_.disconnect(*peer_, "the connection was abandoned");
}

} // namespace tutti::detail::fabric
