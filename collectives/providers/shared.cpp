#include "collectives/providers/host_provider.hpp"

namespace tutti::detail {

namespace {

/// The banks cost two copies, and a message only one. But that one is the kernel's, which pins each
/// page first. So the banks are faster wherever all ranks copy side by side.
bool better_as_messages(const problem& task) {
  using enum collective_kind;
  const bool is_long = task.size > 256 << 10;
  switch (task.kind) {
  case alltoall:
    // A bank holds only a thin slice of each part, and each slice waits for all ranks.
    return is_long && task.ranks > 8;
  case scatter:
    // The root alone fills the banks, whereas many receivers read its messages side by side.
    return is_long || (task.ranks > 8 && task.size >= 128 << 10);
  case scan:
  case exscan:
    return (task.ranks > in_memory::most_in_a_direct_scan &&
            task.size < in_memory::role_in(task).in_shares) ||
           (task.kind == exscan && is_long && task.ranks == 2);
  default:
    return false;
  }
}

/// For ranks that are all on one host: they work in their shared banks, mostly in a single step.
class shared_provider final : public host_provider {
public:
  shared_provider(call_runner& runner, const host_map& where)
      : host_provider(runner, where, {"tutti.stage.shared"}) {}

  bool keeps_standard_grouping(const call_arguments& call) const override {
    return groups_as_standard(call.shape.task.kind, call.how) && !suits_tree(call.shape.task);
  }

  bool plan(const call_arguments& call, call_route& route) override {
    const problem& task = call.shape.task;
    if (must_reproduce(runner_.node().values(), call) || better_as_messages(task))
      return false;
    if (parts_vary(task.kind)) {
      const auto role = uneven_step::role_in(task, runner_.node().values().bank_size.value());
      stages_[0]->add_step(route, {.task = task, .role = role});
      return route_short_parts(role.longest_part, role.fixed_footprint, route);
    }
    route.fragment_size = fragment_size(task, in_memory::role_in(task).parts);
    if (takes_tree(call, route))
      plan_by_tree(task, route);
    else
      stages_[0]->add_step(route, task);
    return route.fragment_size != 0;
  }

private:
  void plan_by_tree(problem task, call_route& route) const {
    if (task.kind != collective_kind::reduce) {
      route.needs_all = true;
      add_steps_up_tree(route, task, area::output, true);
      return add_steps_down_tree(route, task, true);
    }
    const area total = self() == task.root ? area::output : area::carry;
    add_steps_up_tree(route, task, total, false);
    if (std::exchange(task.root, 0) == 0)
      return;
    // The total is at rank 0, and only the root takes it from there.
    task.kind = collective_kind::broadcast;
    stages_[0]->add_step(route, task, total, total == area::output ? total : area::none);
  }
};

} // namespace

std::unique_ptr<provider> make_shared_provider(call_runner& runner, const host_map& where) {
  if (where.count() != 1 || runner.ranks().size == 1)
    return nullptr;
  return std::make_unique<shared_provider>(runner, where);
}

} // namespace tutti::detail
