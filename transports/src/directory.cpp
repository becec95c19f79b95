#include "directory.hpp"

#include <fmt/core.h>

namespace tutti::detail {

namespace {

// A card is a transport's name and then its address, for each transport. Each has a length byte.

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

directory::host_id directory::add_host(std::string name) {
  host_names_.push_back(std::move(name));
  return static_cast<host_id>(host_names_.size() - 1);
}

void directory::add(host_id host, std::string_view card) {
  entries_.push_back({host, static_cast<std::uint32_t>(card.size()), cards_.size()});
  cards_ += card;
}

std::string directory::describe(slot peer) const {
  return fmt::format("rank {} (host {})", index_of(peer),
                     host_names_[static_cast<std::size_t>(at(peer).host)]);
}

std::optional<std::string_view> directory::address(slot peer,
                                                   std::string_view transport_name) const {
  auto card = std::string_view{cards_}.substr(at(peer).card_start, at(peer).card_size);
  while (!card.empty()) {
    const auto name = take_field(card);
    const auto found = take_field(card);
    if (name == transport_name)
      return found;
  }
  return std::nullopt;
}

} // namespace tutti::detail
