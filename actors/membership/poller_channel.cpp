#include "actors/membership/poller_channel.hpp"

#include "actors/membership/membership.hpp"
#include "actors/node/node_core.hpp"

namespace tutti::detail {

std::size_t poller_channel::others() const {
  return node_.pollers().size() - 1;
}

void poller_channel::tell_first(word said) {
  waiting_.emplace_back(&node_.first(), std::move(said));
  node_.loop().defer(end_of_step_);
}

void poller_channel::tell_others(const word& said) {
  for (node_core* each : node_.pollers()) {
    if (each != &node_) {
      waiting_.emplace_back(each, said);
      node_.loop().defer(end_of_step_);
    }
  }
}

void poller_channel::flush() {
  end_of_step_.unlink();
  for (auto& [whom, said] : std::exchange(waiting_, {}))
    whom->visit([said = std::move(said)](node_core& there) {
      there.members().post<membership::heard>(std::make_unique<word>(said));
    });
}

} // namespace tutti::detail
