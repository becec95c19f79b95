#include "actors/remote/open_requests.hpp"

#include "actors/core/pending_list.hpp"

#include <fmt/core.h>

namespace tutti::detail {

namespace {

constexpr std::size_t most_dropped_requests = 1024;

std::uint64_t number_of(caf::message_id id) {
  return id.request_id().integer_value();
}

} // namespace

void open_requests::add(const actor_ptr& requester, caf::message_id id, process_id to,
                        subject about) {
  requester_state& known = by_requester_[requester->id()];
  if (!known.address)
    known.address = requester.get();
  known.requests[number_of(id)] = {id, {{to, 1}}, std::move(about)};
}

void open_requests::remove(caf::actor_id requester, caf::message_id id) {
  if (const auto found = by_requester_.find(requester); found != by_requester_.end())
    found->second.requests.erase(number_of(id));
}

bool open_requests::on_delegated(caf::actor_id requester, caf::message_id id, process_id from,
                                 process_id to) {
  const auto known = by_requester_.find(requester);
  if (known == by_requester_.end())
    return false;
  const auto found = known->second.requests.find(number_of(id));
  if (found == known->second.requests.end())
    return false;
  auto& hops = found->second.hops;
  for (const hop_count change : {hop_count{from, -1}, hop_count{to, 1}}) {
    const auto earlier = std::ranges::find(hops, change.process, &hop_count::process);
    if (earlier != hops.end())
      earlier->balance += change.balance;
    else
      hops.push_back(change);
  }
  return true;
}

void open_requests::fail_at(process_id peer, bool orderly, const caf::error& why) {
  const auto lost = [&](const request& each) {
    const auto found = std::ranges::find(each.hops, peer, &hop_count::process);
    return found != each.hops.end() && (!orderly || found->balance > 0);
  };
  fail_if(lost, why);
}

void open_requests::on_dropped(caf::actor_id requester, process_id peer) {
  const auto found = by_requester_.find(requester);
  if (found == by_requester_.end() || found->second.requests.size() <= most_dropped_requests)
    return;
  std::vector<caf::message_id> dropped;
  for (const auto& [number, each] : found->second.requests)
    if (each.hops.size() == 1 && each.hops.front().process == peer)
      dropped.push_back(each.id);
  if (dropped.size() <= most_dropped_requests)
    return;
  const actor_ptr actor = found->second.address.lock();
  const auto why =
      to_caf({errc::peer_gave_up, "request", "its receiver has dropped it without an answer"});
  for (const caf::message_id id : dropped) {
    remove(requester, id);
    bounce_request(actor, id, why);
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

void open_requests::list_pending(pending_list& out,
                                 function_ref<name_ptr(caf::actor_id)> local_name) const {
  for (const auto& [id, known] : by_requester_) {
    std::map<std::tuple<process_id, caf::actor_id, std::string_view>,
             std::pair<name_ptr, std::uint64_t>>
        alike;
    for (const auto& [number, each] : known.requests) {
      for (const hop_count& hop : each.hops) {
        if (hop.balance <= 0)
          continue;
        auto& [name, count] = alike[{hop.process, each.about.receiver, *each.about.types}];
        name = each.about.name;
        ++count;
      }
    }
    for (const auto& [key, found] : alike) {
      const auto& [process, receiver, types] = key;
      out.add({.what = fmt::format("request of {} to {} {}", describe_actor(id, local_name(id)),
                                   describe_actor(receiver, found.first), types),
               .action = "to respond",
               .awaited = {process},
               .count = found.second});
    }
  }
}

} // namespace tutti::detail
