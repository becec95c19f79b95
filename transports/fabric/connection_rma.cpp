// How a channel moves data by the adapter's reads and writes.

#include "runtime/base/failure.hpp"
#include "transports/fabric/connection.hpp"

#include <algorithm>

namespace tutti::detail::fabric {

namespace {

constexpr std::size_t loans_per_rail = 4;

// Beyond this many in the process, a channel gets one stage at a time.
constexpr std::size_t plenty_of_stages = 64;

constexpr int most_accesses = 64;

constexpr const char* senseless_offer = "the peer's offer makes no sense";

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
  const bool plenty = home_.stages.in_use() < plenty_of_stages;
  const bool available =
      phase_ == phase::open && loans_.size() < (plenty ? loans_per_rail * rails() : 1);
  if (const auto room = room_for(available); room != send_status::done)
    return room;
  do
    where.loan = ++last_loan_;
  while (loans_.contains(where.loan));
  loan& lent = loans_[where.loan] = {&home_.stages.take(), where, count_unsent()};
  copy_bytes(lent.stage->data(), data.data(), data.size());
  offer(lent);
  return send_status::posted;
}

/// Takes the rail with the fewest loans, so each carries as much as its speed allows.
void connection::offer(loan& lent) {
  std::array<std::size_t, 32> load{};
  for (const auto& [name, each] : loans_)
    load[each.where.rail] += &each != &lent ? 1 : 0;
  std::uint16_t best = 0;
  for (std::uint16_t rail = 1; rails_ >> rail != 0; ++rail)
    if ((rails_ >> rail & 1) != 0 && load[rail] < load[best])
      best = rail;
  lent.where.rail = best;
  const auto region = lent.stage->registered_with(home_.rail(best));
  if (region)
    return tell(message_kind::offer, bytes_of(lent.where), (*region)->descriptor());
  if (best == 0)
    return on_failure(region.error());
  rails_ &= ~(1U << best);
  offer(lent);
}

void connection::on_answer(offer_answer answer) {
  const auto found = loans_.find(answer.loan);
  if (found == loans_.end())
    return;
  loan& lent = found->second;
  if (answer.rail_failed != 0) {
    rails_ = (rails_ & ~(1U << lent.where.rail)) | 1;
    return offer(lent);
  }
  mark_sent(lent.number);
  home_.stages.give_back(*lent.stage);
  loans_.erase(found);
  has_news_ = true;
  want_attention();
}

// -- Large messages: the receiver ----------------------------------------------------------------

/// Empty if the put is to be dropped.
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
    return tell(message_kind::answer, bytes_of(offer_answer{where.loan, 0}));
  if (where.size > stage_size || where.rail >= whom_->peers.size())
    return on_failure(senseless_offer);
  landing_.insert(where.key);
  peer* const from = whom_->peers[where.rail].get();
  auto stage =
      from != nullptr ? from->import(descriptor) : tl::unexpected<std::string>{senseless_offer};
  if (!stage)
    return on_fetched(where, stage.error());
  task& job = home_.new_task(task::type::fetch, *this);
  job.rail = where.rail;
  job.offer = where;
  job.bytes = place;
  job.imported = std::move(*stage);
  job.remote = job.imported.get();
  job.offset = 0;
  if (const auto registered = register_bytes(job); !registered)
    return on_ended(job, registered.error());
  if (const auto status = start(job); status != send_status::posted)
    on_ended(job, status == send_status::done ? "" : home_.rail(job.rail).last_failure());
}

void connection::on_fetched(const placement& where, const std::string& failure) {
  landing_.erase(landing_.find(where.key));
  if (!failure.empty() && where.rail == 0)
    return on_failure(failure);
  if (!failure.empty())
    rails_ &= ~(1U << where.rail);
  tell(message_kind::answer, bytes_of(offer_answer{where.loan, !failure.empty()}));
  // Someone may be waiting for `is_landing` to end.
  if (failure.empty() || !exposed_.contains(where.key))
    sink().on_landed(where.key, failure.empty() ? where.size : 0);
}

outcome<void> connection::register_bytes(task& job) {
  port& adapter = home_.rail(job.rail);
  if (!adapter.traits().registers_buffers)
    return {};
  return adapter
      .register_memory(job.bytes, job.kind == task::type::write ? use::source : use::target)
      .map([&](auto made) { job.local = std::move(made); });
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
  task& job = home_.new_task(kind, *this);
  job.bytes = local;
  job.remote = &remote;
  job.offset = offset;
  job.sink = &sink;
  const auto status = register_bytes(job) ? start(job) : send_status::failed;
  if (status == send_status::posted)
    ++accesses_;
  else
    home_.free(job);
  return status;
}

// A library tells of a death in its own words, a moment before the lifeline does. So a failure is
// held back for that moment, in which the channel may close and give the better account.
void connection::end_access(transfer_sink& waiter, const std::string& failure) {
  --accesses_;
  if (failure.empty())
    return waiter.on_transferred({});
  failed_accesses_.emplace_back(&waiter, failure);
  if (!failure_delay_.is_linked())
    home_.owner().start(failure_delay_, std::chrono::milliseconds{100});
}

void connection::report_failed_accesses() {
  if (phase_ == phase::open)
    for (const auto& [waiter, cause] : std::exchange(failed_accesses_, {}))
      waiter->on_transferred(cause);
}

void connection::abandon() {
  failed_accesses_.clear();
  if (whom_ != nullptr)
    home_.cut(*whom_, "the connection was abandoned");
}

} // namespace tutti::detail::fabric
