#include "actors/windows/large_accesses.hpp"

#include "runtime/base/byte_io.hpp"

namespace tutti::detail {

void large_accesses::start(operation& access, const access_plan& plan) {
  const bool writes = !plan.answered();
  // The numbers of sides are unique in this process, and so make good tags.
  const message_request asked{{plan.offset, plan.size},
                              static_cast<std::uint64_t>(parts_.sides.new_id())};
  link_.send({writes ? window_step::receive_message : window_step::send_message, window_, origin_},
             bytes_of(asked));
  operation& message =
      parts_.post_data(writes ? operation_kind::synchronous_send : operation_kind::receive,
                       link_.peer, asked.tag, writes ? plan.outgoing : plan.incoming, watcher_);
  transfers_.push_back({&access, &message, asked.tag, writes});
  bytes_ += plan.size;
}

void large_accesses::on_message_ended(const operation& message) {
  const auto found = std::ranges::find(transfers_, &message, &transfer::message);
  found->message = nullptr;
  if (const error* why = message.failure())
    give_up(*found, {why->code(), why->cause()});
  else if (!found->writes && message.found.size.value() != message.data.size)
    give_up(*found, {errc::protocol_error, "its answer is too short"});
  settle(found);
}

bool large_accesses::on_outcome(const message_outcome& told) {
  const auto found = std::ranges::find(transfers_, told.tag, &transfer::tag);
  if (found == transfers_.end() || std::exchange(found->answered, true))
    return false;
  if (told.succeeded == 0)
    give_up(*found, {errc::peer_left, "its node is stopping"});
  settle(found);
  return true;
}

void large_accesses::interrupt(const operation& access, interruption why) {
  const auto found = std::ranges::find(transfers_, &access, &transfer::access);
  if (found == transfers_.end() || (why == interruption::cancel && found->writes))
    return;
  give_up(*found, fault::of(why));
  settle(found);
}

void large_accesses::fail_all(const fault& why) {
  for (auto next = transfers_.begin(); next != transfers_.end();) {
    next->answered = true;
    give_up(*next, why);
    settle(next++);
  }
}

// The first cause counts: the later ones follow from it.
void large_accesses::give_up(transfer& begun, const fault& why) {
  if (begun.failure)
    return;
  begun.failure = why;
  if (begun.message != nullptr)
    begun.message->interrupt(interruption::abandon);
  if (!begun.answered)
    link_.send({window_step::abandon_message, window_, origin_}, bytes_of(begun.tag));
}

// Only the answer tells that a put has landed, or that a failed one has stopped landing.
void large_accesses::settle(iterator changed) {
  if (changed->message != nullptr)
    return;
  if (changed->access != nullptr && (changed->answered || changed->failure || !changed->writes))
    on_end_(*std::exchange(changed->access, nullptr), changed->failure);
  if (changed->answered)
    transfers_.erase(changed);
}

void large_accesses::for_each(function_ref<void(const operation&)> visit) const {
  for (const transfer& each : transfers_)
    if (each.access != nullptr)
      visit(*each.access);
}

} // namespace tutti::detail
