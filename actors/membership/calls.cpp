// The node's methods that concern membership, but for those that need CAF.

#include "actors/membership/losses.hpp"
#include "actors/membership/membership.hpp"
#include "actors/node/node_core.hpp"

#include <algorithm>

namespace tutti {

using detail::quiescence;

void detail::listen_for_losses(node_core& node, std::function<void()> listener) {
  node.members().listen_for_losses(std::move(listener));
}

std::uint32_t node::incarnation() const {
  return incarnation_of(core_->self());
}

std::vector<process> node::members() const {
  std::vector<process> all;
  // Whoever an operation has reported as gone is left out, on whichever poller that was.
  for (const detail::process_id each : core_->peers().living())
    if (std::ranges::none_of(core_->pollers(), [each](const detail::node_core* one) {
          return one->peers().has_gone(each);
        }))
      all.push_back(public_form(each));
  return all;
}

request<membership_view> node::view(deadline limit) const {
  return request<membership_view>{core_->start(new detail::views::call{*core_}, limit)};
}

std::chrono::nanoseconds node::lease_left() const {
  return core_->members().lease_left();
}

request<void> node::quiesce(std::chrono::nanoseconds leave) const {
  auto* op = new quiescence::call{*core_, leave};
  if (leave <= leave.zero())
    op->fail(errc::invalid_argument, "the leave must be longer than 0");
  return request<void>{core_->start(op, {})};
}

request<void> node::resume() const {
  return request<void>{core_->start(new quiescence::call{*core_, std::nullopt}, {})};
}

} // namespace tutti
