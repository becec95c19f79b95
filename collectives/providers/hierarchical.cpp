#include "collectives/algorithms/selection.hpp"
#include "collectives/engine/message_stage.hpp"
#include "collectives/providers/host_provider.hpp"

#include <algorithm>

namespace tutti::detail {

namespace {

using enum collective_kind;

/// For ranks on several hosts: fragments go up to each host's leader through shared memory, between
/// the leaders as messages, and down again. So data crosses the network once for each host.
class hierarchical_provider final : public host_provider {
public:
  hierarchical_provider(call_runner& runner, const host_map& where)
      : host_provider(runner, where, {"tutti.stage.up", "tutti.stage.down"}) {}

  result<collective_set> join(byte_view descriptor) override {
    if (hosts_.leads(self())) {
      for (const auto& ranks : hosts_.ranks)
        leaders_.push_back(runner_.ranks().members[ranks.front()]);
      across_ = &runner_.add_stage<message_stage>("tutti.stage.leaders", leaders_);
    }
    return host_provider::join(descriptor);
  }

  void leave() override {
    if (across_ != nullptr)
      runner_.remove_stage(*std::exchange(across_, nullptr));
    host_provider::leave();
  }

  bool plan(const collective& call, call_route& route) override;

private:
  bool alone() const { return local_ranks().size() == 1; }

  void add_host_step(std::size_t stage, call_route& route, problem task, collective_kind kind,
                     int root, area from, area to) const {
    task.kind = kind;
    task.root = root;
    if (!alone())
      stages_[stage]->add_step(route, task, from, to);
  }

  static constexpr std::size_t up = 0;
  static constexpr std::size_t down = 1;

  team leaders_;
  message_stage* across_ = nullptr;
};

bool hierarchical_provider::plan(const collective& call, call_route& route) {
  const config& values = runner_.node().values();
  const problem& task = call.shape.task;
  route.fragment_size = fragment_size(task, 1);
  // Reducing host by host keeps the ranks in order only if each host has consecutive ranks.
  if (task.kind > allreduce || route.fragment_size == 0 || must_reproduce(values, call) ||
      (!call.how.commutative() && !std::ranges::is_sorted(hosts_.of)))
    return false;

  problem between = task;
  between.self = hosts_.of[self()];
  between.ranks = hosts_.count();
  between.root = hosts_.of[task.root];
  between.size = std::min(task.size, route.fragment_size);
  const collective_algorithm how =
      choose_algorithm(between, !call.how.commutative(), values.algorithms);
  route.fragment_size =
      std::min(route.fragment_size, how.largest_fragment(between, values.bank_size.value() / 2));
  between.size = task.size;

  const bool roots_host = between.root == between.self;
  // Only the root of a reduce has an output, so the other leaders reduce into the fragment's carry.
  const area total = task.kind == reduce && self() != task.root ? area::carry : area::output;
  if (task.kind != broadcast)
    add_host_step(up, route, task, reduce, 0, area::input, total);
  else if (roots_host)
    add_host_step(up, route, task, broadcast, local_rank_of(task.root), area::output, area::output);

  if (across_ != nullptr) {
    route.carry_size = total == area::carry ? std::min(task.size, route.fragment_size) : 0;
    between.in_place = !alone() || (task.in_place && total == area::output);
    across_->add_step(route, between, how, alone() ? area::input : total, total);
  }

  if (task.kind == reduce && roots_host && !hosts_.leads(task.root))
    add_host_step(down, route, task, broadcast, 0, total, self() == task.root ? total : area::none);
  else if (task.kind != reduce && !(task.kind == broadcast && roots_host))
    add_host_step(down, route, task, broadcast, 0, area::output, area::output);
  return true;
}

} // namespace

std::unique_ptr<provider> make_hierarchical_provider(call_runner& runner, const host_map& where) {
  if (where.count() == 1 || where.count() == runner.ranks().size)
    return nullptr;
  return std::make_unique<hierarchical_provider>(runner, where);
}

} // namespace tutti::detail
