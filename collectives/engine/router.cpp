#include "collectives/engine/router.hpp"

#include "collectives/engine/message_stage.hpp"
#include "collectives/providers/catalogue.hpp"

#include <algorithm>

namespace tutti::detail {

namespace {

constexpr std::size_t routes_kept = 64;
constexpr std::uint64_t largest_light = 4 << 10;
constexpr int priority_step = 10;

} // namespace

router::router(communicator_actor& home) : home_(home) {
  const auto allowed = [&](provider_id who) {
    const provider_rule& rule = home.node().values().providers[static_cast<std::size_t>(who)];
    return home.ranks().everybody() >= rule.least_ranks ? ~rule.off : collective_set{};
  };
  flat_serves_ = allowed(provider_id::flat);
  if (home.ranks().remote_size() != 0)
    return;
  const hosts where{home.node(), home.ranks()};
  for (const auto& [who, make] : {std::pair{provider_id::shared, &make_shared_provider},
                                  {provider_id::hierarchical, &make_hierarchical_provider},
                                  {provider_id::offload, &make_offload_provider}})
    if (auto made = allowed(who).any() ? make(home, where) : nullptr)
      add({std::string{name_of(who)}, static_cast<int>(who) * priority_step, allowed(who),
           std::move(made)});
}

void router::add(bid offer) {
  const auto place =
      std::ranges::upper_bound(bids_, offer.priority, std::greater{}, &bid::priority);
  bids_.insert(place, std::move(offer));
}

[[gnu::noinline]] route* router::look_up(const collective& call) {
  const auto found = std::ranges::find(routes_, call.shape, &route::shape);
  if (found != routes_.end()) {
    routes_.splice(routes_.begin(), routes_, found);
    return &routes_.front();
  }
  route way{call.shape};
  if (!plan(call, way))
    return nullptr;
  way.light = way.carry_size + way.scratch_size == 0 &&
              call.shape.task.size <= std::min(way.fragment_size, largest_light);
  ++routes_built_;
  for (auto oldest = routes_.end(); routes_.size() >= routes_kept && oldest != routes_.begin();)
    if ((--oldest)->calls == 0)
      oldest = routes_.erase(oldest);
  return &routes_.emplace_front(std::move(way));
}

bool router::plan(const collective& call, route& way) {
  const auto kind = index_of(call.shape.task.kind);
  if (!call.shape.direct) {
    for (bid& each : bids_) {
      way = {.shape = call.shape, .served = &each.served};
      if (each.serves[kind] && each.by->plan(call, way))
        return true;
    }
    if (!flat_serves_[kind])
      return false;
  }
  way = {.shape = call.shape, .served = &flat_served_};
  plan_flat(flat_stage(), home_.node().values(), call, way);
  return true;
}

const route& router::admission(collective::phase step) {
  const bool announcing = step == collective::phase::announcing;
  route& way = admission_[announcing ? 0 : 1];
  if (way.legs.empty()) {
    way.fragment_size = way.carry_size = sizeof(std::uint64_t);
    const problem task{.kind = collective_kind::broadcast,
                       .self = home_.ranks().self,
                       .ranks = home_.ranks().size,
                       .size = way.carry_size};
    flat_stage().add_leg(way, task, announcing ? signal_to_first : broadcast_from_first,
                         area::carry, area::carry);
  }
  return way;
}

message_stage& router::flat_stage() {
  if (flat_stage_ == nullptr)
    flat_stage_ = &home_.add_stage<message_stage>("tutti.stage.flat", home_.ranks().members);
  return *flat_stage_;
}

void router::report(state_report& out) const {
  std::string names;
  for (const bid& each : bids_) {
    out["served_by_" + each.name] = each.served;
    names += each.serves.any() ? each.name + "," : "";
  }
  out["served_by_flat"] = flat_served_;
  out["providers"] = names + "flat";
  out["routes_built"] = routes_built_;
}

} // namespace tutti::detail
