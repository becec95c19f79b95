// What the courier tells the counters, `tutti top` and `tutti dump`.

#include "actors/core/pending_list.hpp"
#include "actors/remote/remote_state.hpp"

namespace tutti::detail {

namespace {

constexpr std::size_t most_actors_counted = 1000;

} // namespace

void remote_state::report(state_report& out) const {
  out["sent"] = outgoing_.sent();
  out["delivered"] = incoming_.delivered();
  out["backlogged"] = outgoing_.backlogged();
  out["backlog"] = outgoing_.waiting();
  out["proxies"] = imports_.size();
  out["exported"] = exports_.kept();
  out["open_requests"] = requests_.size();
  out["dead_letters"] = log_.lost();
  out["stalls"] = log_.stalls();
  out["shared_bytes"] = buffers_.in_use();
}

// Actors of one process that have the same name are counted together.
void remote_state::count_parts(statistics_query& out) const {
  for (const auto& each : extensions_)
    each->count(out);
  using values = std::map<std::string, std::uint64_t>;
  std::map<std::pair<int, std::string_view>, values> actors;
  const auto add = [&](process_id home, const name_ptr& name, const values& counts) {
    const std::pair<int, std::string_view> key{rank_of(home), name->text};
    if (actors.size() < most_actors_counted || actors.contains(key))
      for (const auto& [counter, value] : counts)
        actors[key][counter] += value;
  };
  for (const auto& [id, each] : exports_.all())
    if (each.name && each.received != 0)
      add(node_.self(), each.name, {{"received", each.received}});
  for (const proxy* each : imports_.proxies())
    if (each->known_name() && each->flow.sent != 0)
      add(each->home(), each->known_name(),
          {{"sent", each->flow.sent},
           {"backlog", each->flow.backlog.size()},
           {"unconsumed_bytes", each->outstanding()}});
  for (auto& [key, counts] : actors)
    out.add({"actor",
             {{"home", std::to_string(key.first)}, {"name", std::string{key.second}}},
             std::move(counts)});
  for (const auto& [types, counts] : letters_.kinds().all())
    out.add(
        {"message", {{"types", types}}, {{"sent", counts.sent}, {"received", counts.received}}});
}

void remote_state::list_pending(pending_list& out) const {
  names_.list_pending(out);
  groups_.list_pending(out);
  requests_.list_pending(out, [this](caf::actor_id id) { return exports_.name_of(id); });
  imports_.list_pending(out);
  buffers_.list_pending(out);
  for (const operation& each : promised_)
    out.add({each.describe(), {}, {}, pending_list::need::any_program});
  for (const auto& each : extensions_)
    each->list_pending(out);
}

} // namespace tutti::detail
