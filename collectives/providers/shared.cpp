#include "collectives/providers/host_provider.hpp"

namespace tutti::detail {

namespace {

/// A large alltoall in shared banks would wait for all ranks at each small fragment. Between two
/// ranks that costs little, so messages, with their single copy, win only beyond the caches.
/// In a scan, the last rank reads the data of all others, which a tree of messages spares it.
bool better_as_messages(const problem& task) {
  if (task.kind == collective_kind::scan || task.kind == collective_kind::exscan)
    return task.ranks > 8 && task.size > 1 << 10;
  return task.kind == collective_kind::alltoall &&
         task.size >= (task.ranks == 2 ? 4 << 20 : 128 << 10);
}

/// For ranks that are all on one host: a single stage, which works in their shared banks.
class shared_provider final : public host_provider {
public:
  shared_provider(call_runner& runner, const host_map& where)
      : host_provider(runner, where, {"tutti.stage.shared"}) {}

  bool plan(const collective& call, call_route& route) override {
    const problem& task = call.shape.task;
    route.fragment_size = fragment_size(task, in_memory::role_in(task).parts);
    if (!in_memory::serves(task.kind) || route.fragment_size == 0 ||
        must_reproduce(runner_.node().values(), call) || better_as_messages(task))
      return false;
    stages_[0]->add_step(route, task);
    return true;
  }
};

} // namespace

std::unique_ptr<provider> make_shared_provider(call_runner& runner, const host_map& where) {
  if (where.count() != 1 || runner.ranks().size == 1)
    return nullptr;
  return std::make_unique<shared_provider>(runner, where);
}

} // namespace tutti::detail
