#include "actors/messaging/message_router.hpp"

#include <tutti/matched_message.hpp>

namespace tutti {

using namespace detail;

matched_message::matched_message(std::shared_ptr<message_router> router)
    : router_(std::move(router)), ticket_(router_->node().new_ticket()) {}

matched_message& matched_message::operator=(matched_message&& other) noexcept {
  matched_message taken{std::move(other)};
  std::swap(router_, taken.router_);
  std::swap(ticket_, taken.ticket_);
  std::swap(status_, taken.status_);
  std::swap(own_rank_, taken.own_rank_);
  return *this;
}

// Receives into nothing. Since the request owns that, dropping it does not wait.
matched_message::~matched_message() {
  if (router_)
    start_receive({.owner = std::make_unique<holder>()}, {});
}

request_base matched_message::start_receive(untyped_buffer into, deadline limit) {
  const auto router = std::exchange(router_, nullptr);
  if (!router)
    return {};
  auto* op = new operation{
      router->node(), operation_kind::matched_receive, traffic::user, {.peer = envelope::any_peer}};
  op->word = ticket_;
  op->with_own_rank = own_rank_ == status_.source;
  op->take(std::move(into));
  // A receive that was refused leaves the message with us, to try again or to discard.
  if (op->ended())
    router_ = router;
  return router->start(op, limit);
}

result<matched_message> outcome<matched_message>::take(const request_base& request) {
  const auto kept = request.take_holder();
  if (!kept)
    return tl::unexpected{already_handed_back()};
  auto& message = static_cast<holder_of<matched_message>&>(*kept).value;
  message.status_ = request.message_status();
  return std::move(message);
}

} // namespace tutti
