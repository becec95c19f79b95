#include "collectives/providers/host_provider.hpp"

#include <cstring>

namespace tutti::detail {

namespace {

tl::unexpected<error> cannot_share() {
  return failure(errc::system_error, "share memory", "no transport in use can");
}

} // namespace

hosts::hosts(const node_context& node, const rank_table& all) {
  std::map<directory::host_id, int> known;
  for (int rank = 0; rank < all.size; ++rank) {
    // Another poller may have yet to hear of a newcomer.
    const auto [host, fresh] =
        known.try_emplace(node.first().peers().host_of(all.members[rank].place), count());
    if (fresh)
      ranks.emplace_back();
    ranks[host->second].push_back(rank);
    of.push_back(host->second);
  }
}

std::size_t host_provider::board_size() const {
  return board{static_cast<int>(neighbours().size()), home_.node().values()}.size();
}

std::uint64_t host_provider::fragment_size(const problem& task, std::uint64_t parts) const {
  const config& values = home_.node().values();
  // Each fragment waits for all ranks, so it should not get thinner as they get more.
  const auto wanted = values.fragment_size.value() / std::min<std::uint64_t>(parts, 2);
  return std::min(std::max<std::uint64_t>(wanted / task.element_size, 1),
                  values.bank_size.value() / parts / task.element_size) *
         task.element_size;
}

result<void> host_provider::introduce(std::span<std::byte> card) {
  if (neighbours().size() == 1)
    return {};
  memory_exchange* exchange = home_.endpoints().sharing();
  if (exchange == nullptr)
    return cannot_share();
  std::vector<std::string_view> guests;
  for (const int rank : std::span{neighbours()}.subspan(1)) {
    const auto address =
        home_.node().peers().address(home_.ranks().members[rank].place, exchange->transport_name());
    if (!address)
      return cannot_share();
    guests.push_back(*address);
  }
  return exchange->create(names_.size() * board_size(), guests).map([&](shared_memory made) {
    memory_ = std::move(made);
    std::memcpy(card.data(), &memory_.key, sizeof memory_.key);
  });
}

result<collective_set> host_provider::join(byte_view descriptor) {
  if (neighbours().size() == 1)
    return collective_set{}.set();
  if (descriptor.size() != hosts_.count() * card_size() || home_.endpoints().sharing() == nullptr)
    return cannot_share();
  if (!memory_.base) {
    memory_key key{};
    std::memcpy(&key, &descriptor[hosts_.of[self()] * card_size()], sizeof key);
    auto taken = home_.endpoints().sharing()->accept(key, names_.size() * board_size());
    if (!taken)
      return tl::unexpected{taken.error()};
    memory_ = std::move(*taken);
  }
  std::vector<process_id> places;
  for (const int rank : neighbours())
    places.push_back(home_.ranks().members[rank].place);
  for (const char* name : names_) {
    std::shared_ptr<std::byte> part{memory_.base,
                                    memory_.base.get() + stages_.size() * board_size()};
    stages_.push_back(
        &home_.add_stage<memory_stage>(name, places, seat_of(self()), std::move(part)));
  }
  return collective_set{}.set();
}

void host_provider::leave() {
  for (memory_stage* each : std::exchange(stages_, {}))
    home_.remove_stage(*each);
  memory_ = {};
}

} // namespace tutti::detail
