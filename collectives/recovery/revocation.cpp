#include "collectives/recovery/revocation.hpp"

#include "collectives/communicator/communicator_actor.hpp"
#include "collectives/communicator/communicator_manager.hpp"

namespace tutti::detail {

namespace {

// The next rank may be frozen, or have no communicator yet.
constexpr duration time_for_word = std::chrono::seconds{1};

} // namespace

revocation::revocation(communicator_actor& home)
    : home_(home), patience_([this] { home_.post<communicator_actor::word_due>(); }) {}

void revocation::begin(process_id by) {
  by_ = by;
  next_ = home_.ranks().self;
  home_.mail().spread(notice::revocation{by});
  pass_over();
}

void revocation::pass_over() {
  const rank_table& ranks = home_.ranks();
  do
    next_ = (next_ + 1) % ranks.everybody();
  while (next_ != ranks.self && home_.staff().loss(ranks.members[next_].place));
  if (next_ == ranks.self)
    return stop();
  home_.mail().watch(ranks.members[next_].place);
  home_.mail().send(next_, notice::revocation{*by_, true});
  home_.node().loop().start(patience_, time_for_word);
}

void revocation::on_word(int from, bool wants_ours) {
  if (wants_ours)
    home_.mail().send(from, notice::revocation{*by_});
  if (from == next_) {
    handed_on_ = true;
    patience_.stop();
  }
}

void revocation::on_gone(int index) {
  if (begun() && index == next_ && index != home_.ranks().self)
    pass_over();
}

void revocation::stop() {
  next_ = home_.ranks().self;
  handed_on_ = true;
  patience_.stop();
}

} // namespace tutti::detail
