#include "actors/remote/open_requests.hpp"

namespace tutti::detail {

namespace {

constexpr std::size_t most_dropped_requests = 1024;

std::uint64_t number_of(caf::message_id id) {
  return id.request_id().integer_value();
}

} // namespace

void open_requests::add(const actor_ptr& asker, caf::message_id id, process_id to) {
  requester& known = by_requester_[asker->id()];
  if (!known.address)
    known.address = asker.get();
  known.requests[number_of(id)] = {id, {{to, 1}}};
}

void open_requests::remove(caf::actor_id asker, caf::message_id id) {
  if (const auto found = by_requester_.find(asker); found != by_requester_.end())
    found->second.requests.erase(number_of(id));
}

bool open_requests::on_delegated(caf::actor_id asker, caf::message_id id, process_id from,
                                 process_id to) {
  const auto known = by_requester_.find(asker);
  if (known == by_requester_.end())
    return false;
  const auto found = known->second.requests.find(number_of(id));
  if (found == known->second.requests.end())
    return false;
  auto& visits = found->second.visits;
  for (const visit change : {visit{from, -1}, visit{to, 1}}) {
    const auto earlier = std::ranges::find(visits, change.place, &visit::place);
    if (earlier != visits.end())
      earlier->balance += change.balance;
    else
      visits.push_back(change);
  }
  return true;
}

void open_requests::fail_at(process_id peer, bool orderly, const caf::error& why) {
  const auto lost = [&](const request& each) {
    const auto found = std::ranges::find(each.visits, peer, &visit::place);
    return found != each.visits.end() && (!orderly || found->balance > 0);
  };
  fail_if(lost, why);
}

void open_requests::fail_all(const caf::error& why) {
  fail_if([](const request&) { return true; }, why);
}

void open_requests::on_dropped(caf::actor_id asker, process_id peer) {
  const auto found = by_requester_.find(asker);
  if (found == by_requester_.end() || found->second.requests.size() <= most_dropped_requests)
    return;
  std::vector<caf::message_id> dropped;
  for (const auto& [number, each] : found->second.requests)
    if (each.visits.size() == 1 && each.visits.front().place == peer)
      dropped.push_back(each.id);
  if (dropped.size() <= most_dropped_requests)
    return;
  const actor_ptr requester = found->second.address.lock();
  const auto why =
      to_caf({errc::peer_gave_up, "request", "its receiver has dropped it without an answer"});
  for (const caf::message_id id : dropped) {
    remove(asker, id);
    bounce_request(requester, id, why);
  }
}

void open_requests::fail_if(function_ref<bool(const request&)> lost, const caf::error& why) {
  std::vector<std::pair<caf::weak_actor_ptr, caf::message_id>> failed;
  for (auto& [id, known] : by_requester_) {
    const auto& address = known.address;
    std::erase_if(known.requests, [&](const auto& each) {
      if (!lost(each.second))
        return false;
      failed.emplace_back(address, each.second.id);
      return true;
    });
  }
  for (const auto& [address, id] : failed)
    bounce_request(address.lock(), id, why);
}

std::uint64_t open_requests::size() const {
  std::uint64_t total = 0;
  for (const auto& [id, known] : by_requester_)
    total += known.requests.size();
  return total;
}

} // namespace tutti::detail
