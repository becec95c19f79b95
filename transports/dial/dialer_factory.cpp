#include "transports/dial/dialer_factory.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace tutti::detail {

dialer::plan dialer_factory::plan_for(process_id peer,
                                      function_ref<bool(const transport&)> fits) const {
  dialer::plan made{.peer = peer};
  const auto known = worked_.find(index_of(peer));
  for (const auto& carrier : context_.transports) {
    if (!fits(*carrier))
      continue;
    const auto address = context_.peers.address(peer, carrier->name());
    auto routes =
        address ? carrier->routes(*address, context_.is_local(peer)) : std::vector<std::string>{};
    if (known != worked_.end() && known->second.first == peer &&
        known->second.second.carrier == carrier.get()) {
      std::erase(routes, known->second.second.text);
      routes.insert(routes.begin(), known->second.second.text);
      made.first_has_worked = made.routes.empty();
    }
    if (routes.empty())
      made.skipped.push_back(
          fmt::format("{}: {}", carrier->name(),
                      address ? "does not reach that host" : "the peer does not use it"));
    for (std::string& text : routes)
      made.routes.push_back({carrier.get(), std::move(text)});
  }
  return made;
}

void dialer_factory::note_success(process_id peer, const dialer::route& via) {
  if (via.carrier->may_reset())
    worked_.insert_or_assign(index_of(peer), std::pair{peer, via});
}

} // namespace tutti::detail
