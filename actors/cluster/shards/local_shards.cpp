#include "actors/cluster/shards/local_shards.hpp"

#include "actors/core/pending_list.hpp"

#include <fmt/core.h>

namespace tutti::detail {

void local_shards::close(const fault& why, const std::shared_ptr<void>& open) {
  std::unique_lock lock{mutex};
  closed = true;
  const auto all = names;
  lock.unlock();
  for (const auto& [name, here] : all) {
    here.routes->close(why);
    for (const auto& [index, owned] : here.shards)
      shard::of(owned).abort([open](std::uint64_t, const handed_states&) {});
  }
}

bool local_shards::any_message_waits() {
  const std::lock_guard lock{mutex};
  return std::ranges::any_of(names,
                             [](const auto& each) { return each.second.routes->waiting() != 0; });
}

void local_shards::count(statistics_query& out, duration lease) {
  const auto lease_ms = std::chrono::ceil<std::chrono::milliseconds>(
      std::min<duration>(lease, std::chrono::hours{1}));
  const std::lock_guard lock{mutex};
  for (const auto& [name, here] : names)
    out.add({"placement",
             {{"name", name}},
             {{"shards", here.shards.size()},
              {"shards_taken", here.shards_taken},
              {"shards_released", here.shards_released},
              {"running", here.type ? here.type->running.load() : 0},
              {"activations", here.type ? here.type->activations.load() : 0},
              {"waiting", here.routes->waiting()},
              {"lease_ms", lease_ms.count()}}});
}

void local_shards::list_pending(pending_list& out) {
  const std::lock_guard lock{mutex};
  for (const auto& [name, here] : names)
    if (const auto count = here.routes->waiting(); count != 0)
      out.add({.what = fmt::format("message for '{}'", name),
               .action = "to take its shard",
               .needs = pending_list::need::any_program,
               .count = count});
}

} // namespace tutti::detail
