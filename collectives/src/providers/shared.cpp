#include "providers/host_provider.hpp"

namespace tutti::detail {

namespace {

constexpr std::uint64_t least_for_one_copy = 64 << 10;

/// For ranks that are all on one host: a single stage, which works in their shared banks.
class shared_provider final : public host_provider {
public:
  shared_provider(communicator_actor& home, const hosts& where)
      : host_provider(home, where, {"tutti.stage.shared"}) {}

  bool plan(const collective& call, route& way) override {
    const problem& task = call.shape.task;
    way.fragment_size = fragment_size(task, in_memory::role_in(task).parts);
    if (!in_memory::serves(task.kind) || way.fragment_size == 0 ||
        must_reproduce(home_.node().values(), call))
      return false;
    // Between two ranks, a large message takes one copy, which they share. Here it would take two.
    if (task.kind == collective_kind::broadcast && task.ranks == 2 &&
        task.size >= least_for_one_copy)
      return false;
    stages_[0]->add_leg(way, task);
    return true;
  }
};

} // namespace

std::unique_ptr<provider> make_shared_provider(communicator_actor& home, const hosts& where) {
  if (where.count() != 1 || home.ranks().size == 1)
    return nullptr;
  return std::make_unique<shared_provider>(home, where);
}

} // namespace tutti::detail
