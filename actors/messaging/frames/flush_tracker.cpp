#include "actors/messaging/frames/flush_tracker.hpp"

#include "transports/interface/native_access.hpp"

namespace tutti::detail {

void flush_tracker::fail(operation& op, const fault& why) {
  lost_any_ |=
      why.code != errc::cancelled && why.code != errc::timed_out && why.code != errc::revoked;
  leave(op);
  op.fail(why);
}

void flush_tracker::on_sent(std::uint64_t count) {
  while (!in_channel_.empty() && in_channel_.front().id <= count)
    succeed(take_front(in_channel_));
}

void flush_tracker::start_flush(operation& flush) {
  flush.flush_group = current_group_++;
  closed_.push_back({flush.flush_group, std::exchange(in_current_group_, 0), &flush});
  ask_for_finished_groups();
}

// Numbers wrap around, so they are compared by their distance from the oldest.
flush_tracker::group_place flush_tracker::group_of(const operation& op) {
  const std::uint32_t oldest = closed_.front().number;
  return std::ranges::lower_bound(
      closed_, op.flush_group - oldest, {},
      [oldest](const closed_group& each) { return each.number - oldest; });
}

// Without this, flushes that time out behind a stuck send would pile up.
void flush_tracker::drop_if_needless(const group_place& group) {
  if (group->members == 0 && group->flush == nullptr)
    closed_.erase(group);
}

void flush_tracker::leave_closed_group(operation& op) {
  const auto group = group_of(op);
  --group->members;
  drop_if_needless(group);
  ask_for_finished_groups();
}

void flush_tracker::ask_for_finished_groups() {
  while (!closed_.empty() && closed_.front().members == 0) {
    if (operation* flush = closed_.front().flush) {
      flush->at = operation_phase::awaiting_answer;
      flush->id = ++flushes_asked_;
      asked_.push_back(*flush);
      writer_.send_control(header_of(frame_kind::flush, flush->id));
    }
    closed_.pop_front();
  }
}

void flush_tracker::on_flushed(std::uint64_t number) {
  while (!asked_.empty() && asked_.front().id <= number)
    take_front(asked_).succeed();
}

void flush_tracker::interrupt(operation& op, interruption why) {
  // The receiver has asked for the data, and no library can cancel its read.
  if (op.at == operation_phase::in_channel && writer_.current_channel()->is_lent(op.id))
    return;
  op.unlink();
  if (op.at == operation_phase::in_channel) {
    // The message cannot be taken back, but the channel can let go of its buffer.
    writer_.current_channel()->return_borrowed();
    return succeed(op);
  }
  if (op.at == operation_phase::queued) {
    const auto group = group_of(op);
    group->flush = nullptr;
    drop_if_needless(group);
  }
  op.fail(fault::of(why));
}

void flush_tracker::end_sends(const fault& why, std::optional<std::uint64_t> eager_arrived) {
  channel& link = *writer_.current_channel();
  if (!in_channel_.empty())
    link.return_borrowed();
  if (std::ranges::any_of(in_channel_, [&](const operation& op) { return link.is_lent(op.id); }))
    link.native()->abandon();
  while (!in_channel_.empty()) {
    operation& send = take_front(in_channel_);
    if (eager_arrived && send.eager_so_far <= *eager_arrived)
      succeed(send);
    else
      fail(send, why);
  }
}

void flush_tracker::end_all(const fault& why, bool flushed) {
  end_sends(why, flushed ? std::optional{eager_sent_()} : std::nullopt);
  while (!asked_.empty()) {
    operation& flush = take_front(asked_);
    flushed ? flush.succeed() : flush.fail(why);
  }
}

void flush_tracker::for_each(function_ref<void(operation&)> visit) {
  for (const auto& each : closed_)
    if (each.flush != nullptr)
      visit(*each.flush);
  for (auto* list : {&asked_, &in_channel_})
    for (operation& op : *list)
      visit(op);
}

} // namespace tutti::detail
