#include "membership/intercom.hpp"

#include "membership/membership.hpp"
#include "node_core.hpp"

namespace tutti::detail {

std::size_t intercom::others() const {
  return node_.pollers().size() - 1;
}

void intercom::tell_first(word said) {
  waiting_.emplace_back(&node_.first(), std::move(said));
  node_.loop().defer(end_of_step_);
}

void intercom::tell_others(const word& said) {
  for (node_core* each : node_.pollers()) {
    if (each != &node_) {
      waiting_.emplace_back(each, said);
      node_.loop().defer(end_of_step_);
    }
  }
}

void intercom::flush() {
  end_of_step_.unlink();
  for (auto& [whom, said] : std::exchange(waiting_, {}))
    whom->visit([said = std::move(said)](node_core& there) {
      there.members().post<membership::heard>(std::make_unique<word>(said));
    });
}

} // namespace tutti::detail
