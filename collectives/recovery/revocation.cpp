#include "collectives/recovery/revocation.hpp"

namespace tutti::detail {

namespace {

// After this time the next rank is passed over: it may be frozen, or have no communicator yet.
constexpr duration reply_timeout = std::chrono::seconds{1};

} // namespace

revocation::revocation(call_runner& runner, notice_sender& sender, const manager_services& manager)
    : runner_(runner), sender_(sender), manager_(manager), reply_timer_([this] {
        runner_.enqueue([this] {
          if (runner_.takes_part())
            pass_over();
        });
      }) {}

void revocation::begin(process_id by) {
  by_ = by;
  next_ = runner_.ranks().self;
  sender_.spread(notice::revocation{by});
  pass_over();
}

void revocation::pass_over() {
  const rank_table& ranks = runner_.ranks();
  do
    next_ = (next_ + 1) % ranks.everybody();
  while (next_ != ranks.self && manager_.loss(ranks.members[next_].id));
  if (next_ == ranks.self)
    return stop();
  sender_.watch(ranks.members[next_].id);
  sender_.send(next_, notice::revocation{*by_, true});
  runner_.node().loop().start(reply_timer_, reply_timeout);
}

void revocation::on_revocation(int from, bool wants_ours) {
  if (wants_ours)
    sender_.send(from, notice::revocation{*by_});
  if (from == next_) {
    handed_on_ = true;
    reply_timer_.stop();
  }
}

void revocation::on_gone(int index) {
  if (begun() && index == next_ && index != runner_.ranks().self)
    pass_over();
}

void revocation::stop() {
  next_ = runner_.ranks().self;
  handed_on_ = true;
  reply_timer_.stop();
}

} // namespace tutti::detail
