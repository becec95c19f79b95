#include "actors/caf/bridge.hpp"
#include "actors/caf/host_system.hpp"
#include "actors/caf/own_system.hpp"
#include "actors/core/leave_behind.hpp"
#include "actors/node/joining.hpp"
#include "actors/remote/courier.hpp"
#include "runtime/base/failure.hpp"

#include <tutti/node.hpp>

#include <caf/actor.hpp>
#include <fmt/core.h>

namespace tutti {

namespace {

using namespace detail;

result<node> start_in(const std::shared_ptr<caf::actor_system>& system, const settings& given) {
  return join_job(config::of(given), system).map([](std::shared_ptr<poller_assembly> core) {
    return node{std::move(core)};
  });
}

} // namespace

result<node> node::start() {
  return settings::from_environment().and_then(
      [](const settings& values) { return start(values); });
}

result<node> node::start(const settings& values) {
  return start_own_system(config::of(values).stop_timeout).and_then([&](const auto& system) {
    return start_in(system, values);
  });
}

result<node> node::start(caf::actor_system& system) {
  return settings::from_environment().and_then(
      [&](const settings& values) { return start(system, values); });
}

result<node> node::start(caf::actor_system& system, const settings& values) {
  if (!was_prepared(system))
    return failure(errc::invalid_argument, "start a node",
                   "call tutti::prepare on the configuration before making the actor system");
  auto started = start_in({&system, [](caf::actor_system*) {}}, values);
  if (started)
    enter_host_system(system, started->core_);
  return started;
}

node& node::operator=(node&& other) noexcept {
  const node dropped{std::exchange(core_, std::exchange(other.core_, nullptr))};
  return *this;
}

node::~node() {
  if (!core_)
    return;
  if (core_->threads().is_inherited()) {
    leave_behind(new std::shared_ptr{std::move(core_)});
    replace_inherited_systems();
    return;
  }
  for (const node_context* each : core_->pollers())
    if (each->threads().in_callback())
      assertion_failed("a node must not be destroyed by one of its own callbacks", __FILE__,
                       __LINE__);
  core_->stop();
  leave_host_system(*core_);
  core_->release_system();
}

rank node::rank() const {
  return rank_of(core_->self());
}

int node::size() const {
  return static_cast<int>(core_->peers().size());
}

std::vector<poller_place> node::pollers() const {
  std::vector<poller_place> places;
  for (const node_context* each : core_->pollers())
    places.push_back(core_->of_poller(each->index()).place());
  return places;
}

std::string node::address() const {
  return core_->values().addresses.own;
}

result<void> node::stop() {
  // The node goes on in the parent, and a forked child has nothing of it to stop.
  if (core_->threads().is_inherited())
    return {};
  if (driver::in_any_callback())
    return failure(errc::would_deadlock, "stop the node", "a callback must not block");
  return core_->stop();
}

void node::set_handler(handler_id id, active_handler handler) const {
  core_->messages().set_handler(id, std::move(handler));
}

request_base node::start_active(tutti::rank to, handler_id id, loan data, deadline limit) const {
  if (!core_->has(to))
    return core_->refuse_rank("active message to", to, std::move(data));
  auto* op = new operation{
      *core_,
      operation_kind::active_send,
      traffic::user,
      {.peer = core_->peers().latest(to.value()), .tag = static_cast<std::uint64_t>(id)}};
  op->take(std::move(data));
  if (op->data.size > max_active_message.value())
    op->fail({errc::invalid_argument, fmt::format("{} bytes are more than the limit of {}",
                                                  op->data.size, max_active_message.value())});
  return core_->messages().start(op, limit);
}

request<std::vector<counter_set>> node::counters() const {
  return request<std::vector<counter_set>>{core_->statistics().start_reading()};
}

courier& node::mail() const {
  return core_->mail();
}

caf::actor node::pool_actor() const {
  return unwrap(core_->actors().handle_of(core_->pool_actor()));
}

caf::actor node::courier_actor() const {
  return unwrap(core_->actors().handle_of(mail()));
}

caf::actor node::endpoint_actor(tutti::rank peer) const {
  return unwrap(core_->endpoints().handle_of(core_->peers().latest(peer.value())));
}

caf::actor_system& node::system() const {
  return core_->system();
}

} // namespace tutti
