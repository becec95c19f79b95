// Where every collective starts, on the caller's thread. `call_runner` takes the call from here.

#include "actors/core/region_reduce.hpp"
#include "collectives/communicator/arguments.hpp"
#include "collectives/communicator/communicator_actor.hpp"

#include <tutti/communicator.hpp>

namespace tutti {

using namespace detail;

namespace {

static_assert(this_root == problem::own_root && other_root == problem::bystander);

/// Between two groups, neither knows how the other cuts the result. So each rank gets all of it,
/// and keeps its part.
struct reduce_scatter_between_groups final : collective {
  using collective::collective;

  std::string describe() const override { return "reduce_scatter"; }

  [[gnu::noinline]] void become_allreduce() {
    problem& task = shape.task;
    std::size_t size = 0;
    for (int part = 0; part < task.ranks; ++part)
      size += input[part].size;
    try {
      total.reserve(size);
    } catch (const std::bad_alloc&) {
      return fail(errc::out_of_resources, "there is no memory for a copy of the input");
    }
    for (int part = 0; part < task.ranks; ++part) {
      const auto start = total.size();
      total.resize(start + input[part].size);
      copy_region({total.data() + start, input[part].size}, input[part]);
      if (part == task.self)
        own_start = start;
    }
    own_part = output[0];
    task.kind = collective_kind::allreduce;
    operand all{{total}};
    auto kept_owner = std::move(owner);
    const auto borrowed = data;
    bind_buffers(*this, nullptr, all);
    owner = std::move(kept_owner);
    data = borrowed;
  }

  void conclude() override {
    copy_region(own_part, {total.data() + own_start, own_part.size});
    succeed();
  }

  std::vector<std::byte> total;
  std::size_t own_start = 0;
  region own_part;
};

[[gnu::noinline, gnu::flatten]] request_base
start_operation(communicator_actor& actor, collective_kind what, int root, operand* input,
                operand& output, reduction&& how, const call_options& options) {
  node_context& node = actor.node();
  const rank_table& ranks = actor.ranks();
  const bool as_allreduce = what == collective_kind::reduce_scatter && ranks.remote_size() != 0;
  auto* call = as_allreduce ? new reduce_scatter_between_groups{node} : new collective{node};
  call->shape.task = problem_for(what, ranks, root);
  call->how = std::move(how);
  bind_buffers(*call, input, output);
  if (as_allreduce && !call->ended())
    static_cast<reduce_scatter_between_groups*>(call)->become_allreduce();
  apply_key(*call, options);
  return node.start_at(actor, call, options.limit);
}

// With the kind as a constant, most checks of the arguments fall away.
template <collective_kind Kind>
[[gnu::noinline, gnu::flatten]] bool try_at_once(communicator_actor& actor, int root,
                                                 const operand* input, const operand& output,
                                                 const reduction& how) {
  static_assert(flows_one_way(Kind));
  if (how.is_users() || actor.ranks().remote_size() != 0)
    return false;
  call_arguments call;
  call.shape.task = problem_for(Kind, actor.ranks(), root);
  call.how = how;
  return bind_plain_buffers(call, input, output) && actor.try_at_once(call);
}

bool try_at_once(collective_kind what, auto&&... rest) {
  using enum collective_kind;
  switch (what) {
  case broadcast:
    return try_at_once<broadcast>(rest...);
  case reduce:
    return try_at_once<reduce>(rest...);
  case scan:
    return try_at_once<scan>(rest...);
  case exscan:
    return try_at_once<exscan>(rest...);
  case gather:
    return try_at_once<gather>(rest...);
  case scatter:
    return try_at_once<scatter>(rest...);
  default:
    return false;
  }
}

} // namespace

[[gnu::flatten]] request<void> communicator::barrier(call_options options) const {
  auto* call = new collective{actor_->node()};
  // A barrier of two groups is a barrier of all their ranks, whichever group is counted first.
  call->shape.task.self = rank_.value();
  call->shape.task.ranks = actor_->ranks().everybody();
  apply_key(*call, options);
  return request<void>{actor_->node().start_at(*actor_, call, options.limit)};
}

request_base communicator::start_collective(kind what, tutti::rank root, operand* input,
                                            operand& output, reduction&& how,
                                            const call_options& options) const {
  if (!options.keyed && try_at_once(what, *actor_, root.value(), input, output, how))
    return request_base::done_on(actor_->node());
  return start_operation(*actor_, what, root.value(), input, output, std::move(how), options);
}

} // namespace tutti
