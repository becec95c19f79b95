// How a fabric's channel moves data by RMA: large puts, and one-sided reads and writes.

#include "runtime/base/failure.hpp"
#include "transports/fabric/connection.hpp"

namespace tutti::detail::fabric {

namespace {

constexpr std::size_t puts_per_rail = 4;

// With this many in use in the worker, a channel gets only one bounce buffer at a time.
constexpr std::size_t plenty_of_bounce_buffers = 64;

constexpr int most_accesses = 64;

constexpr const char* invalid_offer = "the peer's offer makes no sense";

} // namespace

// -- Large messages: the sender ------------------------------------------------------------------

send_status connection::put(region_key key, std::uint64_t offset, byte_view data) {
  placement where{key, offset, static_cast<std::uint32_t>(data.size())};
  if (data.size() <= least_max_packed) {
    const auto room = room_for(sends_ < most_sends);
    return room != send_status::done ? room
                                     : send_message(message_kind::piece, bytes_of(where),
                                                    data.size(), copy_of(data), true);
  }
  const bool plenty = worker_.bounce_buffers.in_use() < plenty_of_bounce_buffers;
  const bool available =
      phase_ == phase::open && staged_puts_.size() < (plenty ? puts_per_rail * rails() : 1);
  if (const auto room = room_for(available); room != send_status::done)
    return room;
  do
    where.put_id = ++last_put_id_;
  while (staged_puts_.contains(where.put_id));
  staged_put& staged =
      staged_puts_[where.put_id] = {&worker_.bounce_buffers.take(), where, count_unsent()};
  copy_bytes(staged.bounce->data(), data.data(), data.size());
  offer(staged);
  return send_status::posted;
}

/// Offers a put on the rail with the fewest under way, so each carries what its speed allows.
void connection::offer(staged_put& staged) {
  std::array<std::size_t, 32> load{};
  for (const auto& [name, each] : staged_puts_)
    load[each.where.rail] += &each != &staged ? 1 : 0;
  std::uint16_t best = 0;
  for (std::uint16_t rail = 1; rails_ >> rail != 0; ++rail)
    if ((rails_ >> rail & 1) != 0 && load[rail] < load[best])
      best = rail;
  staged.where.rail = best;
  const auto region = staged.bounce->registered_with(worker_.rail(best));
  if (region)
    return send_internal(message_kind::offer, bytes_of(staged.where), (*region)->descriptor());
  if (best == 0)
    return on_failure(region.error());
  rails_ &= ~(1U << best);
  offer(staged);
}

void connection::on_answer(offer_answer answer) {
  const auto found = staged_puts_.find(answer.put_id);
  if (found == staged_puts_.end())
    return;
  staged_put& staged = found->second;
  if (answer.rail_failed != 0) {
    rails_ = (rails_ & ~(1U << staged.where.rail)) | 1;
    return offer(staged);
  }
  mark_sent(staged.number);
  worker_.bounce_buffers.give_back(*staged.bounce);
  staged_puts_.erase(found);
  has_completions_ = true;
  mark_busy();
}

// -- Large messages: the receiver ----------------------------------------------------------------

/// Where a put is to be written. Empty if it is to be dropped.
std::span<std::byte> connection::place_of(const placement& where) {
  const auto region = exposed_.find(where.key);
  if (region == exposed_.end())
    return {};
  const auto memory = region->second;
  if (where.offset <= memory.size() && where.size <= memory.size() - where.offset)
    return memory.subspan(where.offset, where.size);
  on_failure("the peer wrote out of bounds");
  return {};
}

void connection::on_piece(const placement& where, byte_view data) {
  if (const auto place = place_of(where); !place.empty()) {
    copy_bytes(place.data(), data.data(), data.size());
    sink().on_landed(where.key, data.size());
  }
}

void connection::on_offer(const placement& where, byte_view descriptor) {
  const auto place = place_of(where);
  if (place.empty() || phase_ != phase::open)
    return send_internal(message_kind::answer, bytes_of(offer_answer{where.put_id, 0}));
  if (where.size > bounce_size || where.rail >= peer_->peers.size())
    return on_failure(invalid_offer);
  landing_.insert(where.key);
  peer* const from = peer_->peers[where.rail].get();
  auto bounce =
      from != nullptr ? from->import(descriptor) : tl::unexpected<std::string>{invalid_offer};
  if (!bounce)
    return on_fetched(where, bounce.error());
  task& op = worker_.new_task(task::type::fetch, *this);
  op.rail = where.rail;
  op.offer = where;
  op.bytes = place;
  op.imported = std::move(*bounce);
  op.remote = op.imported.get();
  op.offset = 0;
  if (const auto registered = register_bytes(op); !registered)
    return on_ended(op, registered.error());
  if (const auto status = start(op); status != send_status::posted)
    on_ended(op, status == send_status::done ? "" : worker_.rail(op.rail).last_failure());
}

void connection::on_fetched(const placement& where, const std::string& failure) {
  landing_.erase(landing_.find(where.key));
  if (!failure.empty() && where.rail == 0)
    return on_failure(failure);
  if (!failure.empty())
    rails_ &= ~(1U << where.rail);
  send_internal(message_kind::answer, bytes_of(offer_answer{where.put_id, !failure.empty()}));
  // Reported even for concealed memory, whose owner may be waiting for `is_landing` to end.
  if (failure.empty() || !exposed_.contains(where.key))
    sink().on_landed(where.key, failure.empty() ? where.size : 0);
}

outcome<void> connection::register_bytes(task& op) {
  port& adapter = worker_.rail(op.rail);
  if (!adapter.traits().registers_buffers)
    return {};
  return adapter.register_memory(op.bytes, op.kind == task::type::write ? use::source : use::target)
      .map([&](auto made) { op.local = std::move(made); });
}

// -- One-sided access ----------------------------------------------------------------------------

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
  task& op = worker_.new_task(kind, *this);
  op.bytes = local;
  op.remote = &remote;
  op.offset = offset;
  op.sink = &sink;
  const auto status = register_bytes(op) ? start(op) : send_status::failed;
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
