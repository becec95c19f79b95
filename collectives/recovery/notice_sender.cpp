#include "collectives/recovery/notice_sender.hpp"

#include "actors/messaging/endpoint_table.hpp"

namespace tutti::detail {

bool notice_sender::is_connected(int index) const {
  return endpoints_.find(ranks_.members[index].id) != nullptr;
}

void notice_sender::watch(process_id peer) {
  if (!lost_.contains(peer))
    manager_.watch(peer);
}

void notice_sender::watch_connected() {
  for (int i = 0; i < ranks_.everybody(); ++i)
    if (i != ranks_.self && is_connected(i))
      watch(ranks_.members[i].id);
}

const collective_failure* notice_sender::loss(process_id peer) const {
  const auto found = lost_.find(peer);
  return found != lost_.end() ? &found->second : nullptr;
}

void notice_sender::send(int index, notice::body text) {
  const member to = ranks_.members[index];
  manager_.send(to.id, {to.context, ranks_.context(), std::move(text)});
}

void notice_sender::send(process_id to, notice::body text) {
  if (const auto index = ranks_.index_of(to))
    send(*index, std::move(text));
}

void notice_sender::spread(const notice::body& text) {
  const int all = ranks_.everybody();
  std::set<int> told;
  for (int distance = 1; distance < all; distance *= 2) {
    told.insert((ranks_.self + distance) % all);
    told.insert((ranks_.self - distance + all) % all);
  }
  // Connected ranks are told too, so that they hear the cause before they can find this rank gone.
  for (int i = 0; i < all; ++i)
    if (i != ranks_.self && is_connected(i))
      told.insert(i);
  for (const int index : told)
    send(index, text);
}

void notice_sender::depart() {
  for (const int index : std::exchange(dependants_, {}))
    send(index, notice::departure{});
}

} // namespace tutti::detail
