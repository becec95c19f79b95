#include "collectives/recovery/notices.hpp"

#include "collectives/communicator/communicator_actor.hpp"
#include "collectives/communicator/communicator_manager.hpp"

namespace tutti::detail {

void notices::watch(process_id peer) {
  if (!lost_.contains(peer))
    home_.staff().watch(peer);
}

void notices::watch_acquaintances() {
  for (const member& each : home_.ranks().members)
    if (each.place != home_.node().self() && home_.endpoints().find(each.place) != nullptr)
      watch(each.place);
}

const breakdown* notices::loss(process_id peer) const {
  const auto found = lost_.find(peer);
  return found != lost_.end() ? &found->second : nullptr;
}

void notices::send(int index, notice::body text) {
  const member to = home_.ranks().members[index];
  home_.staff().send(to.place, {to.context, home_.context(), std::move(text)});
}

void notices::send(process_id to, notice::body text) {
  if (const auto index = home_.ranks().index_of(to))
    send(*index, std::move(text));
}

void notices::spread(const notice::body& text) {
  const rank_table& ranks = home_.ranks();
  const int all = ranks.everybody();
  std::set<int> told;
  for (int distance = 1; distance < all; distance *= 2) {
    told.insert((ranks.self + distance) % all);
    told.insert((ranks.self - distance + all) % all);
  }
  // Those with a connection hear the cause from us before they can find us gone.
  for (int i = 0; i < all; ++i)
    if (i != ranks.self && home_.endpoints().find(ranks.members[i].place) != nullptr)
      told.insert(i);
  for (const int index : told)
    send(index, text);
}

void notices::depart() {
  for (const int index : std::exchange(dependants_, {}))
    send(index, notice::departure{});
}

} // namespace tutti::detail
