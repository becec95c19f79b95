#include "collectives/providers/provider_setup.hpp"

#include "collectives/providers/catalogue.hpp"

#include <tutti/reducer.hpp>

namespace tutti::detail {

namespace {

using enum collective_kind;

// The byte before each host record.
enum class record_state : std::uint8_t { none, filled_in, failed };

// Rank 0 broadcasts the size of the descriptor, or this value if it has made no group.
constexpr std::uint64_t no_group = ~std::uint64_t{0};
constexpr std::uint64_t largest_descriptor = 64 << 20;

void release_group(scored_provider& of) {
  if (std::exchange(of.has_group, false))
    of.impl->release_group();
}

} // namespace

void provider_setup::go_on() {
  switch (step_) {
  case step::gathering_records:
    return create_group();
  case step::receiving_size:
    return receive_descriptor();
  case step::receiving_descriptor:
  case step::preparing:
    return join();
  case step::reporting:
    return take_reports();
  case step::dropping:
    release_group(providers_[current_++]);
    return introduce_next();
  default:
    return;
  }
}

void provider_setup::prepare_again() {
  runner_.enqueue([this] {
    if (step_ == step::preparing && user_.may_go_on())
      join();
  });
}

void provider_setup::introduce_next() {
  if (current_ == providers_.size()) {
    step_ = step::ready;
    return user_.on_providers_ready();
  }
  const rank_table& ranks = runner_.ranks();
  const auto each = 1 + current().impl->record_size();
  data_.assign(each * ranks.size, {});
  if (host_map{runner_.node(), ranks}.leads(ranks.self)) {
    const auto ours = std::span{data_}.subspan(each * ranks.self, each);
    const auto filled = current().impl->introduce(ours.subspan(1));
    ours[0] = static_cast<std::byte>(filled ? record_state::filled_in : record_state::failed);
    if (!filled)
      note(filled.error());
  }
  start(step::gathering_records, gather, data_);
}

void provider_setup::create_group() {
  word_ = no_group;
  provider::bytes records;
  bool complete = runner_.ranks().self == 0;
  const auto each = 1 + current().impl->record_size();
  for (auto rest = std::span{data_}; complete && !rest.empty(); rest = rest.subspan(each)) {
    complete = static_cast<record_state>(rest[0]) < record_state::failed;
    if (static_cast<record_state>(rest[0]) == record_state::filled_in)
      records.insert(records.end(), rest.data() + 1, rest.data() + each);
  }
  if (complete) {
    if (auto descriptor = current().impl->create_group(records)) {
      current().has_group = true;
      data_ = std::move(*descriptor);
      word_ = data_.size();
    } else {
      note(descriptor.error());
    }
  }
  start(step::receiving_size, broadcast, word());
}

void provider_setup::receive_descriptor() {
  if (word_ > largest_descriptor) {
    word_ = 0;
    return take_reports();
  }
  data_.resize(word_);
  start(step::receiving_descriptor, broadcast, data_);
}

void provider_setup::join() {
  step_ = step::preparing;
  if (!current().impl->prepare(*this))
    return;
  const auto able = current().impl->join(data_);
  data_ = {};
  if (!able)
    note(able.error());
  word_ = able ? able->to_ullong() : 0;
  start(step::reporting, allreduce, word(), bind<std::uint64_t>(bitwise_and));
}

void provider_setup::take_reports() {
  if ((current().serves &= word_).any()) {
    ++current_;
    return introduce_next();
  }
  if (fallback_.empty())
    fallback_ = current().name + ": another rank could not start it";
  current().impl->leave();
  signal_first(step::dropping);
}

bool provider_setup::end(bool together) {
  if (step_ != step::not_started && step_ < step::tearing_down) {
    bool any = false;
    for (std::size_t i = 0; i < providers_.size() && i <= current_; ++i) {
      if (providers_[i].serves.any()) {
        providers_[i].impl->leave();
        any = true;
      }
    }
    if (any && together) {
      signal_first(step::tearing_down);
      return false;
    }
  }
  std::ranges::for_each(providers_, release_group);
  step_ = step::over;
  return true;
}

/// Starts a collective that ends on rank 0 once all ranks have started it.
void provider_setup::signal_first(step next) {
  start(next, reduce, word(), bind<std::uint64_t>(bitwise_and));
}

void provider_setup::start(step next, collective_kind kind, std::span<std::byte> data,
                           reduction how) {
  step_ = next;
  user_.start_internal(kind, data, std::move(how));
}

void provider_setup::note(const error& why) {
  fallback_ = current().name + ": " + why.message();
}

} // namespace tutti::detail
