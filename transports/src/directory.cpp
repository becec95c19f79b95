#include "directory.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tutti::detail {

namespace {

// A card is a transport's name and then its address, for each transport. Each has a length byte.
// Two empty fields stand before those of each further poller.

void append_field(std::string& card, std::string_view field) {
  card += static_cast<char>(field.size());
  card += field;
}

std::string_view take_field(std::string_view& card) {
  if (card.empty())
    return {};
  const auto field = card.substr(1, static_cast<unsigned char>(card.front()));
  card.remove_prefix(1 + field.size());
  return field;
}

} // namespace

std::string directory::card(const std::vector<std::unique_ptr<transport>>& ways) {
  std::string made;
  for (const auto& way : ways) {
    append_field(made, way->name());
    append_field(made, way->address());
  }
  return made;
}

std::string directory::further_card(const std::vector<std::unique_ptr<transport>>& ways) {
  return std::string(2, '\0') + card(ways);
}

std::optional<std::string_view> directory::address_in(std::string_view card,
                                                      std::string_view transport_name,
                                                      std::size_t poller_index) {
  for (std::size_t reached = 0; !card.empty() && reached <= poller_index;) {
    const auto name = take_field(card);
    const auto found = take_field(card);
    if (name.empty())
      ++reached;
    else if (reached == poller_index && name == transport_name)
      return found;
  }
  return std::nullopt;
}

directory directory::for_poller(std::size_t index) const {
  directory copy = *this;
  copy.poller_index_ = index;
  return copy;
}

void directory::add_founder(host_id host, std::string host_name, std::string card) {
  enter({process_at(founders_++), host, std::move(host_name), std::move(card)});
}

void directory::enter(const record& news) {
  const std::lock_guard lock{changing_};
  entries_.resize(std::max(entries_.size(), index_of(news.id) + 1));
  const entry before =
      std::exchange(entries_[index_of(news.id)],
                    {news.id, news.turns, news.state, news.leave, news.host, news.card});
  host_names_.try_emplace(news.host, news.host_name);
  if (before.id != stranger && before.host != news.host &&
      std::ranges::find(entries_, before.host, &entry::host) == entries_.end())
    host_names_.erase(before.host);
}

const directory::entry* directory::of_rank(std::size_t rank) const {
  return rank < entries_.size() && entries_[rank].id != stranger ? &entries_[rank] : nullptr;
}

const directory::entry* directory::find(process_id peer) const {
  const entry* known = of_rank(index_of(peer));
  return known != nullptr && known->id == peer ? known : nullptr;
}

// -- Any thread ----------------------------------------------------------------------------------

std::size_t directory::size() const {
  const std::lock_guard lock{changing_};
  return entries_.size();
}

process_id directory::latest(std::size_t rank) const {
  const std::lock_guard lock{changing_};
  const entry* known = of_rank(rank);
  return known != nullptr ? known->id : process_at(rank);
}

std::vector<process_id> directory::living() const {
  const std::lock_guard lock{changing_};
  std::vector<process_id> found;
  for (const entry& each : entries_)
    if (each.id != stranger && each.state == standing::alive)
      found.push_back(each.id);
  return found;
}

bool directory::has_gone(process_id peer) const {
  const std::lock_guard lock{changing_};
  return standing_of(peer).value_or(standing::alive) != standing::alive;
}

host_id directory::host_of(process_id peer) const {
  const std::lock_guard lock{changing_};
  const entry* known = of_rank(index_of(peer));
  return known != nullptr ? known->host : host_id{};
}

std::string directory::describe(process_id peer) const {
  const std::lock_guard lock{changing_};
  const entry* known = find(peer);
  if (known == nullptr)
    return fmt::format("rank {} (incarnation {})", rank_of(peer), incarnation_of(peer));
  const std::string& host = host_names_.at(known->host);
  if (incarnation_of(peer) == 0)
    return fmt::format("rank {} (host {})", rank_of(peer), host);
  return fmt::format("rank {} (incarnation {}, host {})", rank_of(peer), incarnation_of(peer),
                     host);
}

// -- With the baton ------------------------------------------------------------------------------

std::optional<record> directory::at(std::size_t rank) const {
  const entry* known = of_rank(rank);
  if (known == nullptr)
    return std::nullopt;
  return record{known->id,    known->host, host_names_.at(known->host), known->card, known->state,
                known->turns, known->leave};
}

std::optional<standing> directory::standing_of(process_id peer) const {
  if (const entry* known = find(peer))
    return known->state;
  return replaced(peer) ? std::optional{standing::died} : std::nullopt;
}

bool directory::replaced(process_id peer) const {
  const entry* known = of_rank(index_of(peer));
  return known != nullptr && known->id > peer;
}

bool directory::asleep(process_id peer) const {
  const entry* known = find(peer);
  return known != nullptr && known->state == standing::alive && known->turns % 2 == 1;
}

bool directory::as_founded(std::size_t rank) const {
  const entry* known = find(process_at(rank));
  return rank < founders_ && known != nullptr && known->state == standing::alive &&
         known->turns == 0;
}

std::optional<std::string_view> directory::address(process_id peer,
                                                   std::string_view transport_name) const {
  const entry* known = find(peer);
  return known != nullptr ? address_in(known->card, transport_name, poller_index_) : std::nullopt;
}

} // namespace tutti::detail
