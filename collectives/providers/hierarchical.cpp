#include "collectives/algorithms/selection.hpp"
#include "collectives/engine/message_stage.hpp"
#include "collectives/providers/host_provider.hpp"
#include "collectives/providers/part_exchange.hpp"

#include <algorithm>

namespace tutti::detail {

namespace {

using enum collective_kind;

/// The way through the banks costs two more copies, and saves messages and connections.
bool parts_better_as_messages(const problem& task, int hosts) {
  // With few ranks on each host, a rank would have more peers than in the logarithmic algorithms.
  constexpr int most_hosts_for_each_rank = 32;
  if (hosts > most_hosts_for_each_rank * (task.ranks / hosts))
    return true;
  // The empty bytes of the slots pay only where they save many messages.
  if (parts_vary(task.kind))
    return task.ranks < 32;
  return task.kind != allgather && task.kind != reduce_scatter && task.size >= 32 << 10 &&
         task.ranks <= 256;
}

/// For ranks on several hosts: fragments go up through shared memory, between the hosts as
/// messages, and down again. So data crosses the network once for each host. Whole buffers pass
/// each host's leader, and parts are spread over all its ranks by a `part_exchange`.
class hierarchical_provider final : public host_provider {
public:
  hierarchical_provider(call_runner& runner, const host_map& where)
      : host_provider(runner, where, {"tutti.stage.up", "tutti.stage.down"}) {}

  result<collective_set> join(byte_view descriptor) override {
    if (hosts_.leads(self())) {
      leaders_ = leaders();
      among_leaders_ = &runner_.add_stage<message_stage>("tutti.stage.leaders", leaders_);
    }
    return host_provider::join(descriptor);
  }

  void leave() override {
    for (message_stage** each : {&among_leaders_, &across_})
      if (*each != nullptr)
        runner_.remove_stage(*std::exchange(*each, nullptr));
    host_provider::leave();
  }

  bool plan(const call_arguments& call, call_route& route) override {
    // Reducing host by host keeps the ranks in order only if each host has consecutive ranks.
    if (must_reproduce(runner_.node().values(), call) ||
        (!call.how.commutative() && !std::ranges::is_sorted(hosts_.of)))
      return false;
    const problem& task = call.shape.task;
    return part_exchange::moves_parts(task.kind)
               ? plan_parts(task, route)
               : task.kind <= allreduce && plan_whole(call, route);
  }

private:
  bool plan_whole(const call_arguments& call, call_route& route);
  bool plan_parts(const problem& task, call_route& route);

  team leaders_;
  message_stage* among_leaders_ = nullptr;
  message_stage* across_ = nullptr;
};

bool hierarchical_provider::plan_whole(const call_arguments& call, call_route& route) {
  const config& values = runner_.node().values();
  const problem& task = call.shape.task;
  route.fragment_size = fragment_size(task, 1);
  if (route.fragment_size == 0)
    return false;

  problem between = among_leaders(task);
  between.size = std::min(task.size, route.fragment_size);
  const collective_algorithm how =
      choose_algorithm(between, !call.how.commutative(), values.algorithms);
  route.fragment_size =
      std::min(route.fragment_size, how.largest_fragment(between, values.bank_size.value() / 2));
  route_through_leaders(call, route, [&](const problem& step, area from, area to) {
    among_leaders_->add_step(route, step, how, from, to);
  });
  return true;
}

bool hierarchical_provider::plan_parts(const problem& task, call_route& route) {
  if (parts_better_as_messages(task, hosts_.count()))
    return false;
  const auto parts = std::make_shared<part_exchange>(runner_, hosts_, task);
  route.fragment_size = fragment_size(task, parts->most_slots());
  const bool varies = parts_vary(task.kind);
  const auto slot = varies ? parts->slot_size() : std::min(task.size, route.fragment_size);
  if (varies ? !route_short_parts(parts->longest_short_part(), parts->most_slots() * slot, route)
             : route.fragment_size == 0)
    return false;
  route.carry_size = parts->carry_size(slot);

  stages_[up]->add_step(route, part_exchange::up(parts));
  if (schedule whole = parts->across(slot); !whole.tasks.empty()) {
    if (across_ == nullptr)
      across_ = &runner_.add_stage<message_stage>("tutti.stage.across", runner_.ranks().members);
    // A block has a fixed size even where parts vary, as in an alltoall.
    route.steps.push_back(
        {.stage = across_,
         .task = {.kind = alltoall},
         .whole = std::make_shared<schedule>(std::move(whole)),
         .last = std::make_shared<schedule>(parts->across(task.size % route.fragment_size))});
  }
  stages_[down]->add_step(route, part_exchange::down(parts));
  return true;
}

} // namespace

std::unique_ptr<provider> make_hierarchical_provider(call_runner& runner, const host_map& where) {
  if (where.count() == 1 || where.count() == runner.ranks().size)
    return nullptr;
  return std::make_unique<hierarchical_provider>(runner, where);
}

} // namespace tutti::detail
