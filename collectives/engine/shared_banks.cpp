#include "collectives/engine/shared_banks.hpp"

#include "runtime/base/failure.hpp"

namespace tutti::detail {

result<std::shared_ptr<shared_banks>> shared_banks::open(node_context& node, identity name,
                                                         std::shared_ptr<growing_memory> arena) {
  return arena->map(0, page_size()).and_then([&](std::shared_ptr<std::byte> header) {
    auto made = std::make_shared<shared_banks>(node, name, std::move(arena), std::move(header));
    // If this fails now, the communicator can still use messages. In a call it could not.
    return made->map_piece(0).map([&](std::byte*) { return made; });
  });
}

shared_banks::shared_banks(node_context& node, identity name, std::shared_ptr<growing_memory> arena,
                           std::shared_ptr<std::byte> header)
    : node_(node), name_(name), arena_(std::move(arena)), header_(std::move(header)),
      set_size_((node.values().bank_count * node.values().bank_size.value() + page_size() - 1) /
                page_size() * page_size()) {}

// The arena may outlive us in other processes.
shared_banks::~shared_banks() {
  for (const owned_set& each : lent_)
    if (is_done_with(each))
      release_shared_pages(each.memory);
}

// Sets are lost with processes that die, and with those that a frozen rank may still write to. So
// an arena that has handed out many gets no new users, and goes away with its last communicator.
bool shared_banks::suits(std::size_t ranks) const {
  return ranks <= name_.ranks && sets_taken() <= 4 * sets_per_piece_;
}

result<std::byte*> shared_banks::map_piece(std::size_t index) {
  pieces_.resize(std::max(pieces_.size(), index + 1));
  if (pieces_[index])
    return pieces_[index].get();
  const auto size = sets_per_piece_ * set_size_;
  return arena_->map(page_size() + index * size, size).map([&](std::shared_ptr<std::byte> mapped) {
    return (pieces_[index] = std::move(mapped)).get();
  });
}

result<std::span<std::byte>> shared_banks::locate(bank_set_number number) {
  // Numbers begin at 1.
  const std::size_t index = static_cast<std::size_t>(number) - 1;
  const std::size_t piece = index / sets_per_piece_;
  if ((piece >= pieces_.size() || !pieces_[piece]) && index >= sets_taken())
    return failure(errc::protocol_error, "find banks", "nobody has taken them");
  return map_piece(piece).map([&](std::byte* start) {
    return std::span{start + index % sets_per_piece_ * set_size_, set_size_};
  });
}

result<shared_banks::loan> shared_banks::lend(std::shared_ptr<const readers> to,
                                              std::uint64_t until) {
  if (!take_back_one()) {
    if (const auto added = add_to_lent(); !added)
      return tl::unexpected{added.error()};
  }
  owned_set& chosen = lent_.back();
  chosen.lent_to = std::move(to);
  chosen.used_until = until;
  chosen.used_at_last_look = 0;
  ++chosen.returns;
  return loan{chosen};
}

/// Moves a set that its lane is done with to the end of `lent_`. It looks at only a few, so that a
/// burst of calls on many communicators takes linear time.
bool shared_banks::take_back_one() {
  for (std::size_t looks = lent_.size() < usual_sets ? 0 : usual_sets; looks != 0; --looks) {
    lent_.splice(lent_.end(), lent_, lent_.begin());
    if (is_done_with(lent_.back()))
      return true;
  }
  return false;
}

result<void> shared_banks::add_to_lent() {
  constexpr duration longest_idle_time = std::chrono::seconds{4};
  if (spare_.empty()) {
    const bank_set_number fresh{++sets_taken()};
    const auto memory = locate(fresh);
    if (!memory)
      return tl::unexpected{memory.error()};
    spare_.push_back({fresh, *memory});
  } else if (lent_.empty()) {
    // Or a program with a call every second would fault all the pages in for each.
    idle_time_ = std::min(2 * idle_time_, longest_idle_time);
  }
  if (lent_.empty())
    node_.loop().start(next_look_, idle_time_);
  lent_.splice(lent_.end(), spare_, spare_.begin());
  return {};
}

// A rank that was only voted out may wake up, and go on with its call.
bool shared_banks::is_done_with(const owned_set& lent) const {
  const directory& peers = node_.peers();
  return std::ranges::all_of(lent.lent_to->ranks, [&](const readers::rank& each) {
    return each.idle_at->load(std::memory_order_acquire) >= lent.used_until ||
           peers.proven_dead(each.id);
  });
}

void shared_banks::free_idle_sets() {
  for (auto next = lent_.begin(); next != lent_.end();) {
    const auto each = next++;
    const bool idle = std::exchange(each->used_at_last_look, each->used_until) == each->used_until;
    if ((idle || lent_.size() > usual_sets) && is_done_with(*each)) {
      release_shared_pages(each->memory);
      each->lent_to = nullptr;
      ++each->returns;
      spare_.splice(spare_.begin(), lent_, each);
    }
  }
  if (!lent_.empty())
    node_.loop().start(next_look_, idle_time_);
}

} // namespace tutti::detail
