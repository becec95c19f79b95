#include "collectives/providers/host_provider.hpp"

namespace tutti::detail {

namespace {

/// Between two ranks, a large message takes one copy by the kernel, and here it would take two. In
/// a broadcast they share that copy. In an exchange each makes a whole one, so it has to be quick,
/// or the buffers larger than the caches.
/// Among more ranks, a large exchange would also wait for all of them at each small fragment.
bool better_as_messages(const problem& task) {
  if (task.ranks != 2)
    return task.kind == collective_kind::alltoall && task.size >= 128 << 10;
  if (task.kind == collective_kind::alltoall)
    return task.size >= (string_copies_are_quick() ? 32 << 10 : 4 << 20);
  return task.kind == collective_kind::broadcast && task.size >= 64 << 10;
}

/// For ranks that are all on one host: a single stage, which works in their shared banks.
class shared_provider final : public host_provider {
public:
  shared_provider(communicator_actor& home, const hosts& where)
      : host_provider(home, where, {"tutti.stage.shared"}) {}

  bool plan(const collective& call, route& way) override {
    const problem& task = call.shape.task;
    way.fragment_size = fragment_size(task, in_memory::role_in(task).parts);
    if (!in_memory::serves(task.kind) || way.fragment_size == 0 ||
        must_reproduce(home_.node().values(), call) || better_as_messages(task))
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
