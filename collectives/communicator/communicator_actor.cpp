#include "collectives/communicator/communicator_actor.hpp"

#include "collectives/communicator/arguments.hpp"
#include "collectives/communicator/communicator_manager.hpp"
#include "collectives/providers/catalogue.hpp"

#include <tutti/communicator.hpp>

namespace tutti::detail {

namespace {

/// Whether this is the world of a process that joined after the start.
bool is_outsider(const node_context& node, context_id context) {
  return context == context_id::world && (incarnation_of(node.self()) != 0 ||
                                          index_of(node.self()) >= node.peers().initial_ranks());
}

std::vector<process_id> others_among(std::span<const member> ranks, process_id self) {
  std::vector<process_id> others;
  others.reserve(ranks.size());
  for (const member& each : ranks)
    if (each.id != self)
      others.push_back(each.id);
  return others;
}

} // namespace

communicator_actor::communicator_actor(communicator_manager& manager, rank_table table)
    : call_runner(manager.actors(), manager.messages(), manager.endpoints(), manager.node_banks(),
                  manager.schedules(), std::move(table)),
      manager_(manager), faults_(*this, manager, is_outsider(node(), context())) {
  add_built_in_providers(*this, planner_);
  // The world lasts, and whoever asks for offload wants it from the first call.
  if (context() != context_id::world && !node().values().offload && !planner_.providers().empty()) {
    early_allowance_ = 4 << 20;
    planner_.expect_early_calls();
  }
  if (!faults_.broken())
    messages().open_context(context(), others_among(peers_, node().self()));
}

std::unique_ptr<holder> communicator_actor::hand_out(std::shared_ptr<node_context> node_ref) {
  return std::make_unique<holder_of<communicator>>(
      communicator{std::make_shared<communicator_state>(std::move(node_ref), *this)});
}

// -- Starting the providers ----------------------------------------------------------------------

void communicator_actor::start_providers() {
  if (setup_.begun() || faults_.broken())
    return;
  // A replaced rank's successor may be on another host, so the ranks could choose other providers.
  for (const member& each : ranks().members)
    if (node().peers().replaced(each.id))
      return faults_.abandon(*manager_.loss(each.id));
  setup_.begin();
}

void communicator_actor::start_internal(collective_kind kind, std::span<std::byte> data,
                                        reduction how) {
  auto* call = new collective{node()};
  call->shape = {.task = problem_for(kind, ranks(), 0), .direct = true};
  call->how = std::move(how);
  operand memory{{data}};
  bind_buffers(*call, nullptr, memory);
  call->name = {call_id::series::internal, internal_started_++};
  call->watcher = this;
  ++internal_pending_;
  dispatcher_.start(*call);
}

void communicator_actor::on_ended(operation& op) {
  enqueue([this, &op] {
    const operation_ref internal{&op, false};
    --internal_pending_;
    if (!faults_.broken())
      setup_.go_on();
  });
}

void communicator_actor::on_providers_ready() {
  if (!planner_.providers().empty())
    faults_.watch_connected();
  dispatcher_.open();
}

// -- Ending --------------------------------------------------------------------------------------

void communicator_actor::free() {
  // It may have been idle for long, and ending it touches all its parts.
  prefetch_whole(*this);
  // The world lasts as long as its node.
  if (context() != context_id::world && !node().stopped())
    node().run_locked([this] {
      enqueue([this] { lifecycle_ = stopped() ? lifecycle::stopped_and_freed : lifecycle::freed; });
    });
}

void communicator_actor::on_stop() {
  if (!stopped())
    lifecycle_ = lifecycle_ == lifecycle::open ? lifecycle::stopped : lifecycle::stopped_and_freed;
  faults_.on_stop();
  wind_down();
}

void communicator_actor::wind_down() {
  if (lifecycle_ == lifecycle::dismissed || dispatcher_.pending() != 0 || internal_pending_ != 0 ||
      faults_.busy())
    return;
  if (lifecycle_ == lifecycle::freed || lifecycle_ == lifecycle::stopped_and_freed) {
    lifecycle_ = std::max(lifecycle_, lifecycle::released);
    faults_.release();
  }
  // While handles remain, the actor must stay, to fail their calls.
  if (!setup_.end(faults_.begin_teardown()) || lifecycle_ == lifecycle::stopped)
    return;
  lifecycle_ = lifecycle::dismissed;
  faults_.on_dismissed();
  manager_.close(context());
  dismiss();
}

void communicator_actor::report(state_report& out) const {
  call_runner::report(out);
  out["failure"] = faults_.broken() ? faults_.broken()->why.cause : "";
  out["fallback"] = setup_.fallback();
}

} // namespace tutti::detail
