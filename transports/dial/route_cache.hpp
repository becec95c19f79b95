#pragma once

#include "transports/dial/dialer.hpp"

#include <map>

namespace tutti::detail {

/// The routes to each peer, with the one that worked last in front.
class route_cache {
public:
  explicit route_cache(const dial_context& context) : context_(context) {}

  /// Plans to dial `peer` over the transports that `fits` accepts.
  dialer::plan plan_for(process_id peer, function_ref<bool(const transport&)> fits) const;

  void note_success(process_id peer, const dialer::route& via);

private:
  const dial_context& context_;
  /// For each rank, the process that was last reached and the route to it.
  std::map<std::size_t, std::pair<process_id, dialer::route>> worked_;
};

} // namespace tutti::detail
