#include "collectives/providers/host_provider.hpp"

#include "runtime/base/byte_io.hpp"
#include "runtime/base/os.hpp"

#include <cstring>
#include <numeric>
#include <ranges>

namespace tutti::detail {

namespace {

// Up to so many ranks, reading each of them is quicker than the further steps of a tree.
constexpr std::size_t most_without_tree = 2 * host_tree::widest_group;

// Beyond this size, it pays that all ranks reduce a share each.
constexpr std::uint64_t largest_in_tree = 16 << 10;

// Keeps the sizes that follow from an arena's identity from overflowing.
constexpr std::uint64_t most_ranks_on_a_host = 1 << 20;

constexpr std::array tree_names{"tutti.stage.tree1", "tutti.stage.tree2", "tutti.stage.tree3",
                                "tutti.stage.tree4", "tutti.stage.tree5", "tutti.stage.tree6",
                                "tutti.stage.tree7", "tutti.stage.tree8"};
static_assert(call_route::most_steps > 2 * tree_names.size());

tl::unexpected<error> cannot_share() {
  return failure(errc::system_error, "share memory", "no transport in use can");
}

} // namespace

// -- The memory ----------------------------------------------------------------------------------

bool host_provider::is_wide() const {
  return local_ranks().size() > most_without_tree;
}

segment_layout host_provider::layout_for(std::size_t ranks) const {
  return {static_cast<int>(ranks), runner_.node().values().bank_count};
}

std::uint64_t host_provider::tree_bank_size() const {
  return std::min(runner_.node().values().bank_size.value(), 4 * largest_in_tree);
}

std::size_t host_provider::segment_size() const {
  return layout_for(local_ranks().size()).size();
}

std::size_t host_provider::tree_start() const {
  return names_.size() * segment_size() +
         segment_layout::in_pages(sizeof(shared_banks::identity) +
                                  local_ranks().size() * sizeof(cpu_place));
}

// No tree needs more room than one whose groups are all pairs.
std::size_t host_provider::memory_size() const {
  return tree_start() + (is_wide() ? local_ranks().size() * layout_for(2).size() : 0);
}

shared_banks::identity& host_provider::arena_name() const {
  return *reinterpret_cast<shared_banks::identity*>(memory_.get() + names_.size() * segment_size());
}

std::span<cpu_place> host_provider::places() const {
  return {reinterpret_cast<cpu_place*>(&arena_name() + 1), local_ranks().size()};
}

result<void> host_provider::introduce(std::span<std::byte> record) {
  if (alone())
    return {};
  memory_exchange* exchange = runner_.endpoints().sharing();
  if (exchange == nullptr)
    return cannot_share();
  std::vector<std::string_view> invited;
  for (const int rank : std::span{local_ranks()}.subspan(1)) {
    const auto address = runner_.node().peers().address(runner_.ranks().members[rank].id,
                                                        exchange->transport_name());
    if (!address)
      return cannot_share();
    invited.push_back(*address);
  }
  if (auto chosen = choose_arena(*exchange); !chosen)
    return chosen;
  return exchange->create(memory_size(), invited, banks_->arena()).map([&](shared_memory made) {
    memory_ = std::move(made.base);
    arena_name() = banks_->name();
    std::memcpy(record.data(), &made.key, sizeof made.key);
  });
}

result<void> host_provider::choose_arena(memory_exchange& exchange) {
  const auto ranks = local_ranks().size();
  banks_ = runner_.node_banks().find_shared([&](auto& each) { return each.suits(ranks); });
  if (banks_)
    return {};
  return exchange.create_growing().and_then([&](std::shared_ptr<growing_memory> made) {
    return open_arena({random_number(), ranks}, std::move(made));
  });
}

result<void> host_provider::open_arena(shared_banks::identity name,
                                       std::shared_ptr<growing_memory> arena) {
  bank_pool& pool = runner_.node_banks();
  banks_ = pool.find_shared([&](auto& each) { return each.name() == name; });
  if (banks_)
    return {};
  if (!arena || name.ranks < local_ranks().size() || name.ranks > most_ranks_on_a_host)
    return failure(errc::system_error, "attach shared memory", "its banks have not come");
  return shared_banks::open(runner_.node(), name, std::move(arena)).map([&](auto opened) {
    pool.add(banks_ = std::move(opened));
  });
}

result<void> host_provider::map_memory(byte_view descriptor) {
  // An arena for one rank suits no communicator that would have to pass it on.
  if (alone()) {
    return growing_memory_in_process{}.map(0, memory_size()).and_then([&](auto made) {
      memory_ = std::move(made);
      return open_arena({.ranks = 1}, std::make_shared<growing_memory_in_process>());
    });
  }
  memory_exchange* exchange = runner_.endpoints().sharing();
  if (descriptor.size() != hosts_.count() * record_size() || exchange == nullptr)
    return cannot_share();
  if (memory_)
    return {};
  memory_key key{};
  byte_reader{descriptor.subspan(hosts_.of[self()] * record_size())}.plain(key);
  return exchange->accept(key, memory_size(), 0).and_then([&](shared_memory taken) {
    memory_ = std::move(taken.base);
    return open_arena(arena_name(), std::move(taken.enclosed));
  });
}

/// `local` lists the stage's ranks by their numbers on our host.
memory_stage& host_provider::add_stage(const char* name, std::span<const int> local,
                                       std::size_t offset, std::uint64_t bank_size) {
  std::vector<process_id> members;
  for (const int each : local)
    members.push_back(runner_.ranks().members[local_ranks()[each]].id);
  const auto own = std::ranges::find(local, hosts_.local_rank_of(self())) - local.begin();
  return runner_.add_stage<memory_stage>(
      name, std::move(members), static_cast<int>(own),
      std::shared_ptr<std::byte>{memory_, memory_.get() + offset}, banks_, bank_size);
}

result<collective_set> host_provider::join(byte_view descriptor) {
  if (const auto mapped = map_memory(descriptor); !mapped)
    return tl::unexpected{mapped.error()};
  std::vector<int> all(local_ranks().size());
  std::iota(all.begin(), all.end(), 0);
  for (const char* name : names_)
    stages_.push_back(&add_stage(name, all, stages_.size() * segment_size(),
                                 runner_.node().values().bank_size.value()));
  if (is_wide())
    places()[hosts_.local_rank_of(self())] = place_of(runner_.node().bound_cpus());
  return collective_set{}.set();
}

void host_provider::leave() {
  for (const tree_level& each : std::exchange(tree_, {}))
    runner_.remove_stage(*each.stage);
  for (memory_stage* each : std::exchange(stages_, {}))
    runner_.remove_stage(*each);
  memory_ = nullptr;
  banks_ = nullptr;
}

void host_provider::report(state_report& out) const {
  if (banks_)
    out["node_bank_sets"] = std::uint64_t{banks_->sets_lent()};
}

// -- Routes --------------------------------------------------------------------------------------

std::uint64_t host_provider::fragment_size(const problem& task, std::uint64_t parts) const {
  const config& values = runner_.node().values();
  // Each fragment waits for all ranks, so it should not get thinner as they get more.
  const auto wanted = values.fragment_size.value() / std::min<std::uint64_t>(parts, 2);
  return std::min(std::max<std::uint64_t>(wanted / task.element_size, 1),
                  values.bank_size.value() / parts / task.element_size) *
         task.element_size;
}

bool host_provider::route_short_parts(std::uint64_t longest, std::uint64_t footprint,
                                      call_route& route) const {
  route.fragment_size = std::max<std::uint64_t>(route.shape.task.size, 1);
  route.short_parts_below = longest + 1;
  return footprint <= runner_.node().values().bank_size.value();
}

team host_provider::leaders() const {
  team found;
  for (const auto& ranks : hosts_.ranks)
    found.push_back(runner_.ranks().members[ranks.front()]);
  return found;
}

problem host_provider::among_leaders(problem task) const {
  task.self = hosts_.of[self()];
  task.ranks = hosts_.count();
  task.root = hosts_.of[task.root];
  return task;
}

void host_provider::route_through_leaders(
    const call_arguments& call, call_route& route,
    function_ref<void(const problem&, area from, area to)> add_step) {
  using enum collective_kind;
  const problem& task = call.shape.task;
  const auto add_host_step = [&](std::size_t stage, collective_kind kind, int root, area from,
                                 area to) {
    problem here = task;
    here.kind = kind;
    here.root = root;
    if (!alone())
      stages_[stage]->add_step(route, here, from, to);
  };
  problem between = among_leaders(task);
  route.needs_all = task.kind == barrier || task.kind == allreduce;
  const bool roots_host = between.root == between.self;
  // Only the root of a reduce has an output, so the other leaders reduce into the fragment's carry.
  const area total = task.kind == reduce && self() != task.root ? area::carry : area::output;
  const bool by_tree = takes_tree(call, route);
  if (by_tree)
    add_steps_up_tree(route, task, total, false);
  else if (task.kind != broadcast)
    add_host_step(up, reduce, 0, area::input, total);
  else if (roots_host)
    add_host_step(up, broadcast, hosts_.local_rank_of(task.root), area::output, area::output);

  if (hosts_.leads(self())) {
    route.carry_size = total == area::carry ? std::min(task.size, route.fragment_size) : 0;
    between.in_place = !alone() || (task.in_place && total == area::output);
    add_step(between, alone() ? area::input : total, total);
  }

  if (task.kind == reduce && roots_host && !hosts_.leads(task.root))
    add_host_step(down, broadcast, 0, total, self() == task.root ? total : area::none);
  else if (task.kind != reduce && by_tree)
    add_steps_down_tree(route, task, false);
  else if (task.kind != reduce && !(task.kind == broadcast && roots_host))
    add_host_step(down, broadcast, 0, area::output, area::output);
}

// No call is planned before all ranks have joined, and so have written their places.
void host_provider::build_tree() {
  const host_tree whole{places()};
  const int own = hosts_.local_rank_of(self());
  auto offset = tree_start();
  for (const auto& group : whole.groups) {
    if (std::ranges::binary_search(group, own))
      tree_.push_back({&add_stage(tree_names.at(tree_.size()), group, offset, tree_bank_size()),
                       group[0] == own, &group == &whole.groups.back()});
    offset += layout_for(group.size()).size();
  }
  tree_keeps_order_ = whole.keeps_order;
}

bool host_provider::suits_tree(const problem& task) const {
  return is_wide() && task.kind != collective_kind::broadcast &&
         task.kind <= collective_kind::allreduce &&
         task.size <= std::min(largest_in_tree, tree_bank_size());
}

bool host_provider::takes_tree(const call_arguments& call, const call_route& route) {
  if (!suits_tree(call.shape.task) || call.shape.task.size > route.fragment_size)
    return false;
  if (tree_.empty())
    build_tree();
  return tree_keeps_order_ || call.how.commutative();
}

void host_provider::add_steps_up_tree(call_route& route, problem task, area total,
                                      bool all_at_top) const {
  task.root = 0;
  for (area from = area::input; const tree_level& each : tree_) {
    task.kind = each.is_top && all_at_top ? collective_kind::allreduce : collective_kind::reduce;
    each.stage->add_step(route, task, std::exchange(from, total), total);
    task.in_place = true;
    if (total == area::carry && each.leads)
      route.carry_size = task.size;
  }
}

void host_provider::add_steps_down_tree(call_route& route, problem task, bool all_at_top) const {
  task.root = 0;
  task.kind = collective_kind::broadcast;
  for (const tree_level& each : std::views::reverse(tree_))
    if (!each.is_top || !all_at_top)
      each.stage->add_step(route, task, area::output, area::output);
}

} // namespace tutti::detail
