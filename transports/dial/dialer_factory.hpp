#pragma once

#include "transports/dial/dialer.hpp"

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
  dialer::plan plan_for(process_id peer, function_ref<bool(const transport&)> fits) const;

  void note_success(process_id peer, const dialer::route& via);

private:
  const dial_context& context_;
  shortage_queue starved_;
  /// For each rank, the process that was last reached and the route to it.
  std::map<std::size_t, std::pair<process_id, dialer::route>> worked_;
};

} // namespace tutti::detail
