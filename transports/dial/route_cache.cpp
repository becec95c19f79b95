#include "transports/dial/route_cache.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace tutti::detail {

dialer::terms route_book::terms_for(process_id peer,
                                    function_ref<bool(const transport&)> fits) const {
  dialer::terms made{.peer = peer};
  const auto known = worked_.find(index_of(peer));
  for (const auto& way : parts_.transports) {
    if (!fits(*way))
      continue;
    const auto address = parts_.peers.address(peer, way->name());
    auto routes = address
                      ? way->routes(*address, parts_.is_local(peer))
                      : std::vector<std::string>{};
    if (known != worked_.end() && known->second.first == peer &&
        known->second.second.way == way.get()) {
      std::erase(routes, known->second.second.text);
      routes.insert(routes.begin(), known->second.second.text);
      made.first_has_worked = made.routes.empty();
    }
    if (routes.empty())
      made.remarks.push_back(
          fmt::format("{}: {}", way->name(),
                      address ? "does not reach that host" : "the peer does not use it"));
    for (std::string& text : routes)
      made.routes.push_back({way.get(), std::move(text)});
  }
  return made;
}

void route_book::note_success(process_id peer, const dialer::route& via) {
  if (via.way->may_reset())
    worked_.insert_or_assign(index_of(peer), std::pair{peer, via});
}

} // namespace tutti::detail
