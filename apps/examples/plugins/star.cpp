// Collective algorithms in which one rank talks to all others: TUTTI_ALGORITHMS=allreduce:@star

#include <tutti/algorithm_plugin.hpp>

#include <array>

namespace {

using namespace tutti::plugin;

void spread(const call_shape& call, schedule_writer& plan, int hub) {
  if (call.self != hub)
    return plan.receive(hub, plan.output(0));
  for (int rank = 0; rank < call.ranks; ++rank)
    if (rank != hub)
      plan.send(rank, plan.output(0));
}

void broadcast(const call_shape& call, schedule_writer& plan) {
  spread(call, plan, call.root);
}

void allreduce(const call_shape& call, schedule_writer& plan) {
  if (call.self != 0) {
    plan.send(0, plan.input(0));
  } else {
    const piece theirs = plan.scratch(1);
    plan.copy(plan.output(0), plan.input(0));
    for (int rank = 1; rank < call.ranks; ++rank) {
      plan.receive(rank, theirs);
      plan.reduce(plan.output(0), plan.output(0), theirs);
    }
  }
  spread(call, plan, 0);
}

constexpr std::array offered{algorithm{"broadcast", broadcast},
                             algorithm{"allreduce", allreduce, 1}};
constexpr algorithms table{offered};

} // namespace

TUTTI_PLUGIN(table);
