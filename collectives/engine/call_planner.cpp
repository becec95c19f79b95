#include "collectives/engine/call_planner.hpp"

#include "collectives/algorithms/selection.hpp"
#include "collectives/engine/message_stage.hpp"
#include "collectives/engine/small_step.hpp"

#include <algorithm>

namespace tutti::detail {

namespace {

constexpr std::uint64_t largest_light = 4 << 10;
constexpr std::uint64_t largest_light_staging = 1 << 10;

bool takes_attempts(const route_step& step, const problem& task) {
  const bool by_messages = step.whole != nullptr;
  if (by_messages)
    return !parts_vary(task.kind);
  return step.role.longest_part != 0 || (step.role.simple && task.size <= small_step::largest);
}

/// It keeps the memory of the steps.
void begin_anew(call_route& route, const call_shape& shape, std::uint64_t& served) {
  route.steps.clear();
  route = {.shape = shape, .steps = std::move(route.steps), .served = &served};
}

} // namespace

collective_set call_planner::allowed(provider_id who) const {
  const provider_rule& rule = runner_.node().values().providers[static_cast<std::size_t>(who)];
  return runner_.ranks().everybody() >= rule.least_ranks ? ~rule.off : collective_set{};
}

void call_planner::add(scored_provider added) {
  const auto place =
      std::ranges::upper_bound(providers_, added.score, std::greater{}, &scored_provider::score);
  providers_.insert(place, std::move(added));
}

bool call_planner::has_same_bits_early(const call_arguments& call) const {
  return call.shape.task.ranks <= 2 || !call.how.order_matters() || needs_standard_grouping(call);
}

// An early call has to group the ranks as the providers will, and so has a later one if they fail.
bool call_planner::needs_standard_grouping(const call_arguments& call) const {
  const auto keeps_it = [&](const auto& each) { return each.impl->keeps_standard_grouping(call); };
  return must_reproduce(runner_.node().values(), call) ||
         (has_early_calls_ && call.shape.task.ranks > 2 &&
          std::ranges::all_of(providers_, keeps_it));
}

[[gnu::noinline]] call_route* call_planner::find_or_plan(const call_arguments& call) {
  latest_ = routes_.find(call.shape);
  if (latest_ == nullptr)
    latest_ = routes_.add([&](call_route& route) { return build(call, route); });
  return latest_;
}

bool call_planner::build(const call_arguments& call, call_route& route) {
  if (!plan(call, route))
    return false;
  route.light = route.carry_size + route.scratch_size <= largest_light_staging &&
                route.steps_for_short_parts == 0 &&
                call.shape.task.size <= std::min(route.fragment_size, largest_light);
  route.may_end_at_once =
      route.light && route.steps.size() == 1 && takes_attempts(route.steps[0], call.shape.task);
  for (route_step& each : route.steps)
    each.turns_given = &turns_given_[each.stage];
  ++routes_built_;
  return true;
}

bool call_planner::plan(const call_arguments& call, call_route& route) {
  const auto kind = index_of(call.shape.task.kind);
  if (!call.shape.direct && !call.shape.early) {
    for (scored_provider& each : providers_) {
      begin_anew(route, call.shape, each.served);
      if (!each.serves[kind] || !each.impl->plan(call, route))
        continue;
      if (route.short_parts_below != 0 && call.shape.task.size >= route.short_parts_below) {
        route.steps_for_short_parts = route.steps.size();
        plan_flat(call, route);
      }
      return true;
    }
    if (!allowed(provider_id::flat)[kind])
      return false;
  }
  begin_anew(route, call.shape, flat_served_);
  plan_flat(call, route);
  return true;
}

void call_planner::plan_flat(const call_arguments& call, call_route& route) {
  static constexpr std::array rotating{
      algorithm_rule{collective_kind::allgather, algorithm::bruck}};
  const config& values = runner_.node().values();
  const problem& task = call.shape.task;
  const collective_algorithm how =
      choose_algorithm(task, !call.how.commutative() || needs_standard_grouping(call),
                       call.shape.any_first ? std::span<const algorithm_rule>{rotating}
                                            : std::span{values.algorithms});
  route.fragment_size = how.largest_fragment(task, values.bank_size.value());
  flat_stage().add_step(route, task, how);
}

const call_route& call_planner::admission(collective::phase step) {
  const bool announcing = step == collective::phase::announcing;
  call_route& route = admission_[announcing ? 0 : 1];
  if (route.steps.empty()) {
    route.fragment_size = route.carry_size = sizeof(std::uint64_t);
    const problem task{.kind = collective_kind::broadcast,
                       .self = runner_.ranks().self,
                       .ranks = runner_.ranks().size,
                       .size = route.carry_size};
    flat_stage().add_step(route, task,
                          {announcing ? signal_by_binomial_tree : broadcast_by_binomial_tree},
                          area::carry, area::carry);
  }
  return route;
}

message_stage& call_planner::flat_stage() {
  if (flat_stage_ == nullptr)
    flat_stage_ = &runner_.add_stage<message_stage>("tutti.stage.flat", runner_.ranks().members);
  return *flat_stage_;
}

void call_planner::report(state_report& out) const {
  std::string names;
  for (const scored_provider& each : providers_) {
    out["served_by_" + each.name] = each.served;
    each.impl->report(out);
    names += each.serves.any() ? each.name + "," : "";
  }
  out["served_by_flat"] = flat_served_;
  out["providers"] = names + "flat";
  out["routes_built"] = routes_built_;
}

} // namespace tutti::detail
