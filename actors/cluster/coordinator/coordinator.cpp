#include "actors/cluster/coordinator/coordinator.hpp"

#include "actors/cluster/coordinator/shard_table.hpp"
#include "actors/cluster/coordinator/topic_table.hpp"

namespace tutti::detail {

std::vector<process_id> coordinator::on_view(const membership_view& view) {
  std::set<process_id> now;
  for (const process& each : view.members)
    now.insert(process_at(each.rank.value(), each.incarnation));
  for (const process_id before : members_)
    if (!now.contains(before))
      forget(before);
  std::vector<process_id> added;
  std::ranges::set_difference(now, members_, std::back_inserter(added));
  // A process that joins later can only have a shard from a later coordinator, which has first
  // deposed this one.
  if (std::exchange(now_.view, view.number) == 0)
    unheard_ = now;
  members_ = std::move(now);
  return added;
}

void coordinator::forget(process_id gone) {
  unheard_.erase(gone);
  now_.draining.erase(gone);
  unanswered_.remove_if([gone](const note& each) { return each.member == gone; });
  std::erase_if(holders_, [gone](const auto& each) { return each.second == gone; });
  std::erase_if(tables_, [gone](const auto& each) { return !each.second->remove_user(gone); });
  all_stirred_ = true;
}

void coordinator::on_note(note news) {
  if (news.epoch != epoch_ || !members_.contains(news.member))
    return;
  switch (news.what) {
  case note::verb::ready:
    return void(unheard_.erase(news.member));
  case note::verb::draining:
    now_.draining.insert(news.member);
    return void(all_stirred_ = true);
  case note::verb::withdraw:
    return void(unanswered_.remove_if(
        [&](const note& each) { return each.member == news.member && each.call == news.call; }));
  case note::verb::drop_name:
    if (const auto found = holders_.find(news.name);
        found != holders_.end() && found->second == news.member)
      holders_.erase(found);
    return;
  case note::verb::claim_name:
    return news.call != 0 ? unanswered_.push_back(std::move(news))
                          : void(holders_.emplace(news.name, news.member));
  case note::verb::find_name:
    return unanswered_.push_back(std::move(news));
  case note::verb::declare:
    if (news.call != 0)
      return unanswered_.push_back(std::move(news));
    if (service_table* table = table_for(news))
      table->on_declared(news);
    break;
  default:
    if (const auto found = tables_.find(news.name); found != tables_.end())
      found->second->on_note(news);
  }
  stirred_.insert(news.name);
}

/// Null if the name is new, and the member cannot define it.
service_table* coordinator::table_for(const note& declared) {
  if (const auto found = tables_.find(declared.name); found != tables_.end())
    return found->second.get();
  if (declared.defined.shards == 0)
    return nullptr;
  auto& made = tables_[declared.name];
  if (declared.defined.kind == service_kind::topic)
    made = std::make_unique<topic_table>(declared.name, declared.defined, send_);
  else
    made = std::make_unique<shard_table>(declared.name, declared.defined, send_);
  return made.get();
}

bool coordinator::answer_declaration(const note& declared) {
  service_table* const table = table_for(declared);
  if (table == nullptr)
    return false;
  const std::string conflict = table->conflict_with(declared.defined);
  send_(declared.member, {.what = conflict.empty() ? note::verb::accept : note::verb::refuse,
                          .defined = table->defined(),
                          .call = declared.call,
                          .cause = conflict});
  if (conflict.empty())
    table->on_declared(declared);
  stirred_.insert(declared.name);
  return true;
}

bool coordinator::answer_about_name(const note& asked) {
  const bool claims = asked.what == note::verb::claim_name;
  const auto found =
      claims ? holders_.emplace(asked.name, asked.member).first : holders_.find(asked.name);
  if (found == holders_.end())
    return false;
  if (claims && found->second != asked.member)
    send_(asked.member,
          {.what = note::verb::refuse,
           .call = asked.call,
           .cause = fmt::format("an actor on rank {} has that name", rank_of(found->second))});
  else
    send_(asked.member, {.what = note::verb::accept, .call = asked.call, .holder = found->second});
  return true;
}

void coordinator::decide() {
  if (!unheard_.empty())
    return;
  const auto answer = [this](const note& each) {
    return each.what == note::verb::declare ? answer_declaration(each) : answer_about_name(each);
  };
  // One question may be the answer to another that came before it.
  if (unanswered_.remove_if(answer) != 0)
    unanswered_.remove_if(answer);
  if (std::exchange(all_stirred_, false))
    for (const auto& [name, table] : tables_)
      stirred_.insert(name);
  for (const std::string& name : std::exchange(stirred_, {}))
    if (const auto found = tables_.find(name); found != tables_.end())
      found->second->decide(now_);
  for (const process_id member : now_.draining) {
    if (std::ranges::all_of(tables_, [&](const auto& each) {
          return each.second->is_drained(member, now_.draining);
        })) {
      now_.may_move &= member != self_;
      send_(member, {note::verb::drained});
    }
  }
}

} // namespace tutti::detail
