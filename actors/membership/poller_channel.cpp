#include "actors/membership/poller_channel.hpp"

namespace tutti::detail {

poller_channel::poller_channel(node_context& node, receiver own, poller_channel* first)
    : node_(node),
      receivers_(first != nullptr ? first->receivers_ : std::make_shared<std::vector<receiver>>()) {
  receivers_->push_back(std::move(own));
}

void poller_channel::tell_first(message content) {
  waiting_.emplace_back(&node_.first(), std::move(content));
  node_.loop().defer(end_of_step_);
}

void poller_channel::tell_others(const message& content) {
  for (node_context* each : node_.pollers()) {
    if (each != &node_) {
      waiting_.emplace_back(each, content);
      node_.loop().defer(end_of_step_);
    }
  }
}

void poller_channel::flush() {
  end_of_step_.unlink();
  for (auto& [poller_context, content] : std::exchange(waiting_, {}))
    poller_context->run_locked([to = (*receivers_)[poller_context->index()],
                                content = std::move(content)] { to(content); });
}

} // namespace tutti::detail
