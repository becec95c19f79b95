#pragma once

#include "transports/connect/connection_manager.hpp"
#include "transports/dial/route_cache.hpp"

namespace tutti::detail {

/// The idle connections of `connection_manager::watch`, and those by which others watch this
/// process. Only the end of the process closes one in order: all else resets it.
class watches {
public:
  watches(const dial_context& parts, route_book& routes, shortage_queue& queue,
          connection_manager::client& user);
  ~watches();

  void watch(std::span<const process_id> peers);

  /// Keeps a connection that `peer` has dialed.
  void take(process_id peer, std::unique_ptr<channel> line);

  void suspend();
  void resume();

private:
  class post;
  using post_map = std::map<process_id, std::unique_ptr<post>>;

  void update();
  void remove_if(post_map& posts, function_ref<bool(process_id)> unwanted);

  const dial_context& parts_;
  route_book& routes_;
  shortage_queue& queue_;
  connection_manager::client& user_;
  std::vector<process_id> wanted_;
  bool suspended_ = false;
  post_map ours_;
  post_map theirs_;
};

} // namespace tutti::detail
