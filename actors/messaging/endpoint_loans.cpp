// How an endpoint gives borrowed credit back, and says why a send waits when there is none.

#include "actors/messaging/endpoint.hpp"

#include <fmt/core.h>

namespace tutti::detail {

namespace {

constexpr duration time_between_reviews = std::chrono::milliseconds{250};
constexpr std::chrono::seconds long_wait{5};

} // namespace

void endpoint::review_loans_later() {
  if (!loan_review_.is_linked())
    loop().start(loan_review_, time_between_reviews);
}

void endpoint::handle(loans_due&) {
  if (phase_ != phase::open)
    return;
  for (send_queue& each : queues_)
    if (each.review_loan())
      review_loans_later();
  const send_queue& users = queue_of(traffic::user);
  const bool moved = std::exchange(sent_at_review_, users.messages_sent()) != users.messages_sent();
  stalled_reviews_ = moved || !users.over_budget() ? 0 : stalled_reviews_ + 1;
  if (stalled_reviews_ == long_wait / time_between_reviews)
    node_.warn(
        warning_kind::other,
        fmt::format("a send to rank {0} has waited for {1} s, since rank {0} has no room for "
                    "more messages that it has not received; receive sooner, or raise the "
                    "setting slab_count",
                    rank_of(peer_), long_wait.count()));
}

} // namespace tutti::detail
