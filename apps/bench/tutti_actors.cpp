#include "tutti_actors.hpp"

#include "actor_rows.hpp"
#include "tutti_backend.hpp"
#include "tutti_services.hpp"

#include <tutti/remote.hpp>

namespace bench {

namespace {

caf::behavior buffer_reader() {
  return {[](const tutti::buffer& given) { return stamp_of(given.bytes()); }};
}

requester::exchange pass_buffer(const tutti::node& node, std::size_t size) {
  return [&node, size](requester& self) {
    auto payload = must(node.try_allocate(tutti::byte_count{size}));
    stamp(payload.bytes(), self.next++);
    self.ask(std::move(payload));
  };
}

} // namespace

std::shared_ptr<caf::actor_system> make_system() {
  struct prepared_config : caf::actor_system_config {
    prepared_config() { tutti::prepare<caf::id_block::actor_rows>(*this); }
  };
  struct parts {
    prepared_config config;
    caf::actor_system system{config};
  };
  const auto both = std::make_shared<parts>();
  return {both, &both->system};
}

// The main threads block, as an application's would, so the node's own threads do the polling.
double time_actors(const tutti::node& node, const std::string& row) {
  if (!row.starts_with("actor_"))
    return time_service(node, row);
  caf::actor_system& system = node.system();
  constexpr std::string_view shared = "actor_shared_";
  if (node.rank() == 1) {
    const caf::actor responding = is_pinned(row) ? node.spawn_pinned(responder, burst_of(row))
                                  : row.starts_with(shared)
                                      ? system.spawn(buffer_reader)
                                      : system.spawn(responder, burst_of(row));
    must(node.publish(row, responding));
    const caf::scoped_actor self{system};
    self->wait_for(responding);
  }
  if (node.rank() != 0)
    return 0;
  const auto spawn = [&](const auto&... args) -> caf::actor {
    return is_pinned(row) ? node.spawn_pinned<requester>(args...)
                          : system.spawn<requester>(args...);
  };
  const auto peer = must(node.lookup(1, row).wait());
  const auto begin = row.starts_with(shared)
                         ? pass_buffer(node, parse_size(row.substr(shared.size())).value_or(0))
                         : exchange_of(row);
  const double nanoseconds = time_requesters(system, spawn, peer, row, begin);
  caf::anon_send_exit(peer, caf::exit_reason::user_shutdown);
  return nanoseconds;
}

} // namespace bench
