// The node's methods that concern membership, but for those that need CAF.

#include "actors/membership/membership.hpp"
#include "actors/node/poller_assembly.hpp"

#include <algorithm>

namespace tutti {

using detail::quiescence;

std::uint32_t node::incarnation() const {
  return incarnation_of(assembly_->self());
}

std::vector<process> node::members() const {
  std::vector<process> all;
  // Whoever an operation has reported as gone is left out, on whichever poller that was.
  for (const detail::process_id each : assembly_->peers().living())
    if (std::ranges::none_of(assembly_->pollers(), [each](const detail::node_context* one) {
          return one->peers().has_gone(each);
        }))
      all.push_back(public_form(each));
  return all;
}

request<membership_view> node::view(deadline limit) const {
  return request<membership_view>{
      assembly_->start(new detail::views::call{*assembly_, assembly_->members()}, limit)};
}

std::chrono::nanoseconds node::lease_left() const {
  return assembly_->members().lease_left();
}

request<void> node::quiesce(std::chrono::nanoseconds leave) const {
  auto* op = new quiescence::call{*assembly_, assembly_->members(), leave};
  if (leave <= leave.zero())
    op->fail(errc::invalid_argument, "the leave must be longer than 0");
  return request<void>{assembly_->start(op, {})};
}

request<void> node::resume() const {
  return request<void>{
      assembly_->start(new quiescence::call{*assembly_, assembly_->members(), std::nullopt}, {})};
}

} // namespace tutti
