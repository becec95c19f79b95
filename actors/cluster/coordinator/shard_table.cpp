#include "actors/cluster/coordinator/shard_table.hpp"

namespace tutti::detail {

namespace {

// Tokens rise with the view's number. A shard whose last token is unknown has lost its owner or its
// coordinator, so there has been a new view since.
constexpr int bits_below_view = 40;

/// The hosts by how many shards they have, the least loaded first.
std::set<std::pair<std::size_t, process_id>> by_load(const auto& held) {
  std::set<std::pair<std::size_t, process_id>> loads;
  for (const auto& [host, shards] : held)
    loads.emplace(shards.size(), host);
  return loads;
}

} // namespace

// -- News ----------------------------------------------------------------------------------------

void shard_table::add_user(const note& declared) {
  user& added = users_[declared.member];
  added = {added.hosts || declared.hosts};
  for (const shard_entry& each : declared.shards)
    if (each.index < shards_.size())
      shards_[each.index] = {each.owner ? phase::active : phase::releasing, declared.member};
}

bool shard_table::remove_user(process_id gone) {
  users_.erase(gone);
  for (shard& each : shards_) {
    each.unpaused.erase(gone);
    if (each.at != phase::free && each.owner == gone)
      each = {};
  }
  return !users_.empty();
}

void shard_table::on_note(const note& news) {
  for (const shard_entry& entry : news.shards) {
    if (entry.index >= shards_.size())
      continue;
    shard& each = shards_[entry.index];
    const bool from_owner = each.owner == news.member;
    if (news.what == note::verb::paused)
      each.unpaused.erase(news.member);
    else if (news.what == note::verb::owns && from_owner && each.at == phase::granted)
      each = {phase::active, news.member};
    else if (news.what == note::verb::released && from_owner && each.at == phase::releasing)
      each = {.token = entry.token, .states = entry.states};
  }
}

// -- Decisions -----------------------------------------------------------------------------------

shard_table::holdings shard_table::hosts(const std::set<process_id>& draining) const {
  holdings held;
  for (const auto& [member, each] : users_)
    if (each.hosts && !draining.contains(member))
      held[member];
  for (std::uint32_t index = 0; index < shards_.size(); ++index) {
    const shard& each = shards_[index];
    if (const auto host = held.find(each.owner);
        host != held.end() && (each.at == phase::granted || each.at == phase::active))
      host->second.push_back(index);
  }
  return held;
}

void shard_table::decide(const situation& now) {
  holdings held = hosts(now.draining);
  if (!held.empty()) {
    grant_free_shards(held, defined_.tokens_above + (now.view << bits_below_view));
    if (now.may_move)
      begin_moves(choose_moves(held));
  }
  release_paused_shards();
  announce(!held.empty());
}

void shard_table::grant_free_shards(holdings& held, std::uint64_t least_token) {
  auto loads = by_load(held);
  std::map<process_id, std::vector<shard_entry>> grants;
  for (std::uint32_t index = 0; index < shards_.size(); ++index) {
    shard& each = shards_[index];
    if (each.at != phase::free)
      continue;
    const auto [load, host] = loads.extract(loads.begin()).value();
    loads.emplace(load + 1, host);
    held[host].push_back(index);
    grants[host].push_back(
        {index, std::max(each.token, least_token), host, std::move(each.states)});
    each = {phase::granted, host};
  }
  send_all(note::verb::grant, std::move(grants));
}

// Evening out waits until all shards are at rest, so that it sees where the last moves have led.
std::vector<std::uint32_t> shard_table::choose_moves(holdings held) const {
  std::vector<std::uint32_t> moving;
  for (std::uint32_t index = 0; index < shards_.size(); ++index)
    if (shards_[index].at == phase::active && !held.contains(shards_[index].owner))
      moving.push_back(index);
  if (!moving.empty() ||
      std::ranges::count(shards_, phase::active, &shard::at) != std::ssize(shards_))
    return moving;
  for (auto loads = by_load(held); loads.rbegin()->first > loads.begin()->first + 1;) {
    const auto [most, giver] = loads.extract(std::prev(loads.end())).value();
    const auto [least, taker] = loads.extract(loads.begin()).value();
    loads.insert({{most - 1, giver}, {least + 1, taker}});
    moving.push_back(held[giver].back());
    held[giver].pop_back();
  }
  return moving;
}

void shard_table::begin_moves(const std::vector<std::uint32_t>& moving) {
  std::map<process_id, std::vector<shard_entry>> pauses;
  for (const std::uint32_t index : moving) {
    shards_[index].at = phase::pausing;
    for (const auto& [member, each] : users_) {
      shards_[index].unpaused.insert(member);
      pauses[member].push_back({index});
    }
  }
  send_all(note::verb::pause, std::move(pauses));
}

void shard_table::release_paused_shards() {
  std::map<process_id, std::vector<shard_entry>> releases;
  for (std::uint32_t index = 0; index < shards_.size(); ++index) {
    if (shard& each = shards_[index]; each.at == phase::pausing && each.unpaused.empty()) {
      each.at = phase::releasing;
      releases[each.owner].push_back({index});
    }
  }
  send_all(note::verb::release, std::move(releases));
}

void shard_table::announce(bool has_hosts) {
  std::vector<shard_entry> all;
  std::vector<shard_entry> changed;
  for (std::uint32_t index = 0; index < shards_.size(); ++index) {
    shard& each = shards_[index];
    if (each.at != phase::active && (each.at != phase::free || has_hosts))
      continue;
    all.push_back({.index = index,
                   .owner = each.at == phase::active ? std::optional{each.owner} : std::nullopt});
    if (!std::exchange(each.announced, true))
      changed.push_back(all.back());
  }
  for (auto& [member, each] : users_)
    if (const auto& news = std::exchange(each.informed, true) ? changed : all; !news.empty())
      send_(member, {note::verb::routes, name_, news});
}

void shard_table::send_all(note::verb what,
                           std::map<process_id, std::vector<shard_entry>> entries) const {
  for (auto& [member, shards] : entries)
    send_(member, {what, name_, std::move(shards)});
}

// What a move hands over passes the coordinator, which may be the member that is to leave.
bool shard_table::is_drained(process_id member, const std::set<process_id>& draining) const {
  const bool can_move = !hosts(draining).empty();
  return std::ranges::none_of(shards_, [&](const shard& each) {
    return each.at == phase::active ? each.owner == member && can_move : each.at != phase::free;
  });
}

} // namespace tutti::detail
