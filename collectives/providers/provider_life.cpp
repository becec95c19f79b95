#include "collectives/providers/provider_life.hpp"

#include "collectives/communicator/communicator_actor.hpp"
#include "collectives/communicator/posting.hpp"

namespace tutti::detail {

namespace {

using enum collective_kind;

// Each card follows a byte that says what it is.
enum class card : std::uint8_t { none, filled_in, failed };

// A verdict is the descriptor's size, or this.
constexpr std::uint64_t no_group = ~std::uint64_t{0};
constexpr std::uint64_t largest_descriptor = 64 << 20;

} // namespace

void provider_life::begin() {
  has_group_.resize(bids_.size());
  introduce_next();
}

void provider_life::go_on() {
  switch (step_) {
  case step::gathering_cards:
    return create_group();
  case step::hearing_verdict:
    return hear_descriptor();
  case step::hearing_descriptor:
  case step::preparing:
    return join();
  case step::reporting:
    return take_reports();
  case step::dropping:
    release_group(current_++);
    return introduce_next();
  default:
    return;
  }
}

void provider_life::introduce_next() {
  if (current_ == bids_.size()) {
    step_ = step::living;
    return home_.on_providers_ready();
  }
  const rank_table& ranks = home_.ranks();
  const auto each = 1 + current().by->card_size();
  data_.assign(each * ranks.size, {});
  if (hosts{home_.node(), ranks}.leads(ranks.self)) {
    const auto ours = std::span{data_}.subspan(each * ranks.self, each);
    const auto filled = current().by->introduce(ours.subspan(1));
    ours[0] = static_cast<std::byte>(filled ? card::filled_in : card::failed);
    if (!filled)
      note(filled.error());
  }
  start(step::gathering_cards, gather, data_);
}

void provider_life::create_group() {
  word_ = no_group;
  provider::bytes cards;
  bool complete = home_.ranks().self == 0;
  const auto each = 1 + current().by->card_size();
  for (auto rest = std::span{data_}; complete && !rest.empty(); rest = rest.subspan(each)) {
    complete = static_cast<card>(rest[0]) < card::failed;
    if (static_cast<card>(rest[0]) == card::filled_in)
      cards.insert(cards.end(), rest.data() + 1, rest.data() + each);
  }
  if (complete) {
    if (auto descriptor = current().by->create_group(cards)) {
      has_group_[current_] = true;
      data_ = std::move(*descriptor);
      word_ = data_.size();
    } else {
      note(descriptor.error());
    }
  }
  start(step::hearing_verdict, broadcast, word());
}

void provider_life::hear_descriptor() {
  if (word_ > largest_descriptor) {
    word_ = 0;
    return take_reports();
  }
  data_.resize(word_);
  start(step::hearing_descriptor, broadcast, data_);
}

void provider_life::join() {
  step_ = step::preparing;
  if (!current().by->prepare(*this))
    return;
  const auto able = current().by->join(data_);
  data_ = {};
  if (!able)
    note(able.error());
  word_ = able ? able->to_ullong() : 0;
  start(step::reporting, allreduce, word(), bind<std::uint64_t>(bitwise_and));
}

void provider_life::take_reports() {
  if ((current().serves &= word_).any()) {
    ++current_;
    return introduce_next();
  }
  if (fallback_.empty())
    fallback_ = current().name + ": another rank could not start it";
  current().by->leave();
  signal_first(step::dropping);
}

bool provider_life::end(bool together) {
  ending_ = true;
  if (step_ != step::unborn && step_ < step::parting) {
    bool any = false;
    for (std::size_t i = 0; i < bids_.size() && i <= current_; ++i) {
      if (bids_[i].serves.any()) {
        bids_[i].by->leave();
        any = true;
      }
    }
    if (any && together) {
      signal_first(step::parting);
      return false;
    }
  }
  for (std::size_t i = 0; i < has_group_.size(); ++i)
    release_group(i);
  step_ = step::over;
  return true;
}

void provider_life::release_group(std::size_t index) {
  if (has_group_[index])
    bids_[index].by->release_group();
  has_group_[index] = false;
}

/// Ends on rank 0 once all ranks have got here.
void provider_life::signal_first(step next) {
  start(next, reduce, word(), bind<std::uint64_t>(bitwise_and));
}

void provider_life::start(step next, collective_kind kind, std::span<std::byte> data,
                          reduction how) {
  step_ = next;
  auto* call = new collective{home_.node()};
  call->shape = {.task = problem_for(kind, home_.ranks(), 0), .direct = true};
  call->how = std::move(how);
  operand memory{{data}};
  lay_out(*call, nullptr, memory);
  home_.start_own(*call);
}

void provider_life::note(const error& why) {
  fallback_ = current().name + ": " + why.message();
}

} // namespace tutti::detail
