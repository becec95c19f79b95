#include "actors/membership/poller_channel.hpp"

#include "actors/membership/membership.hpp"

namespace tutti::detail {

poller_channel::poller_channel(node_context& node, membership& owner, poller_channel* first)
    : node_(node),
      actors_(first != nullptr ? first->actors_ : std::make_shared<std::vector<membership*>>()) {
  actors_->push_back(&owner);
}

std::size_t poller_channel::others() const {
  return node_.pollers().size() - 1;
}

void poller_channel::tell_first(word said) {
  waiting_.emplace_back(&node_.first(), std::move(said));
  node_.loop().defer(end_of_step_);
}

void poller_channel::tell_others(const word& said) {
  for (node_context* each : node_.pollers()) {
    if (each != &node_) {
      waiting_.emplace_back(each, said);
      node_.loop().defer(end_of_step_);
    }
  }
}

void poller_channel::flush() {
  end_of_step_.unlink();
  for (auto& [whom, said] : std::exchange(waiting_, {}))
    whom->visit([to = (*actors_)[whom->index()], said = std::move(said)] {
      to->post<membership::heard>(std::make_unique<word>(said));
    });
}

} // namespace tutti::detail
