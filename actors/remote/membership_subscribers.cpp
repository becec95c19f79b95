#include "actors/remote/membership_subscribers.hpp"

#include <tutti/detail/membership_type.hpp>

namespace tutti::detail {

namespace {

void send_change(const actor_ptr& to, const membership_change& change) {
  enqueue(to, nullptr, caf::make_message_id(), caf::make_message(change));
}

void call_handler(const membership_handler& handler, const membership_change& change) {
  const user_code scope{"the membership handler"};
  handler(change);
}

} // namespace

void membership_subscribers::list_members(const membership_handler& to) const {
  const bool out = node_.expelled();
  for (const process_id each : node_.peers().living())
    to({membership_change::kind::joined, public_form(each)});
  if (out)
    to({membership_change::kind::expelled, public_form(node_.self())});
}

void membership_subscribers::set_handler(membership_handler handler) {
  handler_ = std::move(handler);
  handler_serial_ = last_serial_;
  if (handler_)
    list_members([this](const membership_change& change) { call_handler(handler_, change); });
}

void membership_subscribers::add(const actor_ptr& actor) {
  drop_exited();
  if (std::ranges::any_of(actors_, [&](const subscriber& each) { return each.actor == actor; }))
    return;
  actors_.push_back({actor, last_serial_});
  list_members([&](const membership_change& change) { send_change(actor, change); });
}

void membership_subscribers::notify(const membership_change& change, std::uint64_t serial) {
  if (handler_ && serial > handler_serial_)
    call_handler(handler_, change);
  drop_exited();
  for (const subscriber& each : actors_)
    if (serial > each.serial)
      send_change(each.actor, change);
}

void membership_subscribers::drop_exited() {
  actors_.remove_if([](const subscriber& each) { return has_exited(*each.actor->get()); });
}

void membership_subscribers::close() {
  handler_ = nullptr;
  actors_.clear();
}

} // namespace tutti::detail
