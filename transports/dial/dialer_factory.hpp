#pragma once

#include "transports/dial/dialer.hpp"

#include <fmt/format.h>

#include <map>

namespace tutti::detail {

/// Makes the dialers of one connection manager. It remembers the route that last reached each peer,
/// and plans that one first.
class dialer_factory {
public:
  explicit dialer_factory(const dial_context& context)
      : context_(context), starved_(context.owner) {}

  std::unique_ptr<dialer> make(dialer::plan wanted, dialer::hooks owner) {
    return std::make_unique<dialer>(context_, starved_, std::move(wanted), std::move(owner));
  }

  /// Plans to dial `peer` over the transports that `fits` accepts.
  dialer::plan plan_for(process_id peer, function_ref<bool(const transport&)> fits) const {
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

  void note_success(process_id peer, const dialer::route& via) {
    if (via.carrier->may_reset())
      worked_.insert_or_assign(index_of(peer), std::pair{peer, via});
  }

private:
  const dial_context& context_;
  shortage_queue starved_;
  /// For each rank, the process that was last reached and the route to it.
  std::map<std::size_t, std::pair<process_id, dialer::route>> worked_;
};

} // namespace tutti::detail
