#include "actors/caf/compat.hpp"
#include "actors/caf/host_system.hpp"
#include "actors/caf/own_system.hpp"
#include "actors/caf/scheduler.hpp"
#include "actors/core/leak_on_purpose.hpp"
#include "actors/membership/membership.hpp"
#include "actors/node/poller_assembly.hpp"
#include "actors/node/start_node.hpp"
#include "actors/remote/courier.hpp"
#include "runtime/base/failure.hpp"

#include <tutti/node.hpp>

#include <caf/actor.hpp>
#include <fmt/core.h>

#include <algorithm>

namespace tutti {

namespace {

using namespace detail;

result<node> start_in(const std::shared_ptr<caf::actor_system>& system, const settings& given) {
  return join_job(config::of(given), system).map([](std::shared_ptr<poller_assembly> assembly) {
    return node{std::move(assembly)};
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
  // Only `prepare` gives a system its node ID.
  if (!node_of(system))
    return failure(errc::invalid_argument, "start a node",
                   "call tutti::prepare on the configuration before making the actor system");
  if (const int refused = thread_error_of(system))
    return thread_failure("start the actor system", refused);
  auto started = start_in({&system, [](caf::actor_system*) {}}, values);
  if (started)
    enter_host_system(system, started->assembly_);
  return started;
}

node& node::operator=(node&& other) noexcept {
  const node dropped{std::exchange(assembly_, std::exchange(other.assembly_, nullptr))};
  return *this;
}

node::~node() {
  if (!assembly_)
    return;
  if (assembly_->threads().is_inherited()) {
    leak_on_purpose(new std::shared_ptr{std::move(assembly_)});
    replace_inherited_systems();
    return;
  }
  for (const node_context* each : assembly_->pollers())
    if (each->threads().in_callback())
      assertion_failed("a node must not be destroyed by one of its own callbacks", __FILE__,
                       __LINE__);
  assembly_->stop();
  leave_host_system(*assembly_);
  assembly_->release_system();
}

rank node::rank() const {
  return rank_of(assembly_->self());
}

int node::size() const {
  return static_cast<int>(assembly_->peers().size());
}

std::vector<poller_place> node::pollers() const {
  std::vector<poller_place> places;
  for (const node_context* each : assembly_->pollers())
    places.push_back(assembly_->of_poller(each->index()).place());
  return places;
}

std::string node::address() const {
  return assembly_->values().addresses.own;
}

result<void> node::stop() {
  // The node goes on in the parent, and a forked child has nothing of it to stop.
  if (assembly_->threads().is_inherited())
    return {};
  if (driver::in_any_callback())
    return failure(errc::would_deadlock, "stop the node", "a callback must not block");
  return assembly_->stop();
}

result<int> node::descriptor() const {
  return assembly_->threads().host_descriptor();
}

std::chrono::steady_clock::time_point node::step() const {
  return assembly_->threads().step_for_host();
}

void node::set_handler(handler_id id, active_handler handler) const {
  assembly_->messages().set_handler(id, std::move(handler));
}

request_base node::start_active(tutti::rank to, handler_id id, untyped_buffer data,
                                deadline limit) const {
  if (!assembly_->has(to))
    return assembly_->refuse_rank("active message to", to, std::move(data));
  auto* op = new operation{
      *assembly_,
      operation_kind::active_send,
      traffic::user,
      {.peer = assembly_->peers().latest(to.value()), .tag = static_cast<std::uint64_t>(id)}};
  op->take(std::move(data));
  if (op->data.size > max_active_message.value())
    op->fail({errc::invalid_argument, fmt::format("{} bytes are more than the limit of {}",
                                                  op->data.size, max_active_message.value())});
  return assembly_->messages().start(op, limit);
}

request<std::vector<counter_set>> node::counters() const {
  return request<std::vector<counter_set>>{assembly_->statistics().start_reading()};
}

courier& node::own_courier() const {
  return assembly_->own_courier();
}

caf::actor node::pool_actor() const {
  return unwrap(assembly_->actors().handle_of(assembly_->pool_actor()));
}

caf::actor node::courier_actor() const {
  return unwrap(assembly_->actors().handle_of(own_courier()));
}

caf::actor node::endpoint_actor(tutti::rank peer) const {
  return unwrap(assembly_->endpoints().handle_of(assembly_->peers().latest(peer.value())));
}

caf::actor_system& node::system() const {
  return assembly_->system();
}

// -- Membership -----------------------------------------------------------------------------------

std::uint32_t node::incarnation() const {
  return incarnation_of(assembly_->self());
}

std::vector<process> node::members() const {
  std::vector<process> all;
  // Whoever an operation has reported as gone is left out, on whichever poller that was.
  for (const process_id each : assembly_->peers().living())
    if (std::ranges::none_of(assembly_->pollers(), [each](const node_context* one) {
          return one->peers().has_gone(each);
        }))
      all.push_back(public_form(each));
  return all;
}

request<membership_view> node::view(deadline limit) const {
  auto* op = new control_call{*assembly_, &assembly_->members(), envelope::any_peer, "view"};
  return request<membership_view>{assembly_->start(op, limit)};
}

std::chrono::nanoseconds node::lease_left() const {
  return assembly_->members().lease_left();
}

request<void> node::quiesce(std::chrono::nanoseconds leave) const {
  auto* op = new quiescence::call{*assembly_, assembly_->members(), leave};
  if (leave <= leave.zero())
    op->fail(errc::invalid_argument, "the leave must be longer than 0");
  return request<void>{assembly_->start(op, {})};
}

request<void> node::resume() const {
  return request<void>{
      assembly_->start(new quiescence::call{*assembly_, assembly_->members(), std::nullopt}, {})};
}

} // namespace tutti
