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
  hierarchical_provider(communicator_actor& home, const hosts& where)
      : host_provider(home, where, {"tutti.stage.up", "tutti.stage.down"}) {}

  result<collective_set> join(byte_view descriptor) override {
    if (hosts_.leads(self())) {
      for (const auto& ranks : hosts_.ranks)
        leaders_.push_back(home_.ranks().members[ranks.front()]);
      across_ = &home_.add_stage<message_stage>("tutti.stage.leaders", leaders_);
    }
    return host_provider::join(descriptor);
  }

  void leave() override {
    if (across_ != nullptr)
      home_.remove_stage(*std::exchange(across_, nullptr));
    host_provider::leave();
  }

  bool plan(const collective& call, route& way) override;

private:
  bool alone() const { return neighbours().size() == 1; }

  void add_host_leg(std::size_t stage, route& way, problem task, collective_kind kind, int root,
                    area from, area to) const {
    task.kind = kind;
    task.root = root;
    if (!alone())
      stages_[stage]->add_leg(way, task, from, to);
  }

  static constexpr std::size_t up = 0;
  static constexpr std::size_t down = 1;

  team leaders_;
  message_stage* across_ = nullptr;
};

bool hierarchical_provider::plan(const collective& call, route& way) {
  const config& values = home_.node().values();
  const problem& task = call.shape.task;
  way.fragment_size = fragment_size(task, 1);
  // Reducing host by host keeps the ranks in order only if each host has a run of them.
  if (task.kind > allreduce || way.fragment_size == 0 || must_reproduce(values, call) ||
      (!call.how.commutative() && !std::ranges::is_sorted(hosts_.of)))
    return false;

  problem between = task;
  between.self = hosts_.of[self()];
  between.ranks = hosts_.count();
  between.root = hosts_.of[task.root];
  between.size = std::min(task.size, way.fragment_size);
  const recipe how = choose_recipe(between, !call.how.commutative(), values.algorithms);
  way.fragment_size =
      std::min(way.fragment_size, how.largest_fragment(between, values.bank_size.value() / 2));
  between.size = task.size;

  const bool roots_host = between.root == between.self;
  // Only the root of a reduce has an output, so the other leaders need memory of ours.
  const area total = task.kind == reduce && self() != task.root ? area::carry : area::output;
  if (task.kind != broadcast)
    add_host_leg(up, way, task, reduce, 0, area::input, total);
  else if (roots_host)
    add_host_leg(up, way, task, broadcast, seat_of(task.root), area::output, area::output);

  if (across_ != nullptr) {
    way.carry_size = total == area::carry ? std::min(task.size, way.fragment_size) : 0;
    between.in_place = !alone() || (task.in_place && total == area::output);
    across_->add_leg(way, between, how, alone() ? area::input : total, total);
  }

  if (task.kind == reduce && roots_host && !hosts_.leads(task.root))
    add_host_leg(down, way, task, broadcast, 0, total, self() == task.root ? total : area::none);
  else if (task.kind != reduce && !(task.kind == broadcast && roots_host))
    add_host_leg(down, way, task, broadcast, 0, area::output, area::output);
  return true;
}

} // namespace

std::unique_ptr<provider> make_hierarchical_provider(communicator_actor& home, const hosts& where) {
  if (where.count() == 1 || where.count() == home.ranks().size)
    return nullptr;
  return std::make_unique<hierarchical_provider>(home, where);
}

} // namespace tutti::detail
