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
[[gnu::noinline, gnu::flatten]] request_base
start_as(communicator_actor& actor, int root, operand* input, operand& output, reduction&& how,
         const call_options& options) {
  const rank_table& ranks = actor.ranks();
  if (!options.keyed && !how.is_users() && ranks.remote_size() == 0) [[likely]] {
    call_attempt attempt;
    // This copy comes first, or the compiler would forget the constants below.
    attempt.call.how = how;
    attempt.call.shape.task = {.kind = Kind, .self = ranks.self, .ranks = ranks.size, .root = root};
    if (bind_plain_buffers(attempt, input, output)) [[likely]]
      return actor.start_plain(attempt, options.limit);
  }
  return start_operation(actor, Kind, root, input, output, std::move(how), options);
}

template <std::size_t... Kinds>
constexpr auto starters_of(std::index_sequence<Kinds...>) {
  return std::array{start_as<static_cast<collective_kind>(Kinds + 1)>...};
}

/// By kind, from the broadcast on. Callers name no kind whose parts vary: the buffers show that.
constexpr auto starters =
    starters_of(std::make_index_sequence<index_of(collective_kind::reduce_scatter)>{});

} // namespace

[[gnu::flatten]] request<void> communicator::barrier(call_options options) const {
  // A barrier of two groups is a barrier of all their ranks, whichever group is counted first.
  const problem task{.self = rank_.value(), .ranks = actor_->ranks().everybody()};
  if (!options.keyed) [[likely]] {
    call_attempt attempt;
    attempt.call.shape.task = task;
    return request<void>{actor_->start_plain(attempt, options.limit)};
  }
  auto* call = new collective{actor_->node()};
  call->shape.task = task;
  apply_key(*call, options);
  return request<void>{actor_->node().start_at(*actor_, call, options.limit)};
}

request_base communicator::start_collective(kind what, tutti::rank root, operand* input,
                                            operand& output, reduction&& how,
                                            const call_options& options) const {
  return starters[index_of(what) - 1](*actor_, root.value(), input, output, std::move(how),
                                      options);
}

} // namespace tutti
