#pragma once

#include "transports/connect/connection_manager.hpp"
#include "transports/dial/dialer_factory.hpp"

namespace tutti::detail {

/// Detects the exit of peers through idle connections (`connection_manager::watch`), and holds
/// those by which peers monitor this process. Only an exit closes one in order; all else resets it.
class exit_monitors {
public:
  exit_monitors(const dial_context& context, dialer_factory& dialers,
                connection_manager::client& user);
  ~exit_monitors();

  void watch(std::span<const process_id> peers);

  /// Keeps a connection that `peer` has dialed.
  void take(process_id peer, std::unique_ptr<channel> chan);

  void suspend();
  void resume();

private:
  class monitor;
  using monitor_map = std::map<process_id, std::unique_ptr<monitor>>;

  void update();
  void remove_if(monitor_map& monitors, function_ref<bool(process_id)> unwanted);

  const dial_context& context_;
  dialer_factory& dialers_;
  connection_manager::client& user_;
  std::vector<process_id> wanted_;
  bool suspended_ = false;
  monitor_map ours_;
  monitor_map theirs_;
};

} // namespace tutti::detail
