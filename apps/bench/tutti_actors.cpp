#include "tutti_actors.hpp"

#include "actor_rows.hpp"
#include "tutti_backend.hpp"

#include <tutti/remote.hpp>

namespace bench {

// The main threads block, as an application's would, so the node's own threads do the polling.
double time_actors(const tutti::node& node, const std::string& row) {
  const auto spawn = [&](auto body, const auto&... args) -> caf::actor {
    return row.ends_with("_scheduled") ? node.system().spawn(body, args...)
                                       : node.spawn_pinned(body, args...);
  };
  if (node.rank() == 1) {
    const auto responding = spawn(responder, burst_of(row));
    must(node.publish(row, responding));
    caf::scoped_actor self{node.system()};
    self->wait_for(responding);
  }
  if (node.rank() != 0)
    return 0;
  const auto peer = must(node.lookup(1, row).wait());
  const double nanoseconds = time_requester(spawn, peer, burst_of(row));
  caf::anon_send_exit(peer, caf::exit_reason::user_shutdown);
  return nanoseconds;
}

} // namespace bench
