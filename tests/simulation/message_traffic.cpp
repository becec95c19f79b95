#include "simulation/message_traffic.hpp"

namespace tutti::test {

namespace {

constexpr std::size_t longest_message = 12 << 10;

struct heading {
  process from;
  process to;
  std::uint64_t number;
};

heading heading_of(std::span<const std::byte> message) {
  heading top{};
  std::memcpy(&top, message.data(), std::min(sizeof top, message.size()));
  return top;
}

bytes compose(const heading& top) {
  const std::uint64_t seed = top.number * 64 + top.from.rank.value() * 8 + top.to.rank.value();
  const std::uint64_t spread = seed * 0x9e3779b97f4a7c15 >> 32;
  auto message = pattern(sizeof top + (spread % (longest_message - sizeof top) >> seed % 7), seed);
  std::memcpy(message.data(), &top, sizeof top);
  return message;
}

} // namespace

void message_traffic::send(kind which, deadline limit) {
  auto message = compose({self_, peer_, streams_[which].sent++});
  operations_.track("send",
                    route_->first.send(route_->second, tag{which}, std::move(message), limit),
                    [this, which](const auto& sent) {
                      if (!sent)
                        note(which, sent.error());
                    });
}

void message_traffic::receive(kind which, deadline limit) {
  auto& slot = streams_[which].got.emplace_back();
  operations_.track(
      "receive", route_->first.receive(route_->second, tag{which}, bytes(longest_message), limit),
      [this, which, &slot](const auto& got) {
        if (got)
          slot = read(std::span{got->data}.first(got->size.value()));
        else
          note(which, got.error());
      });
}

void message_traffic::send_active(const node& from) {
  auto message = compose({self_, peer_, streams_[active].sent++});
  operations_.track("active", from.send_active(peer_.rank, {}, std::move(message)),
                    [this](const auto& sent) {
                      if (!sent)
                        note(active, sent.error());
                    });
}

void message_traffic::on_active(std::span<const std::byte> payload) {
  streams_[active].got.emplace_back(read(payload));
}

process message_traffic::author_of(std::span<const std::byte> payload) {
  return heading_of(payload).from;
}

std::uint64_t message_traffic::read(std::span<const std::byte> message) const {
  const heading top = heading_of(message);
  EXPECT_TRUE(same(message, compose({peer_, self_, top.number})))
      << name_of(self_) << " got a damaged message from " << name_of(peer_) << ", or one from "
      << name_of(top.from) << " for " << name_of(top.to);
  return top.number;
}

void message_traffic::note(kind which, const error& why) {
  const bool hurried = why.code() == errc::timed_out || why.code() == errc::peer_gave_up;
  if (!first_failure_ && !(which == timed && hurried))
    first_failure_ = why;
}

void message_traffic::catch_up_with(const message_traffic& other_side) {
  while (is_open() && streams_[untimed].sent < other_side.streams_[untimed].got.size())
    send(untimed);
  while (is_open() && streams_[untimed].got.size() < other_side.streams_[untimed].sent)
    receive(untimed);
}

void message_traffic::check_order() const {
  for (const stream& each : streams_) {
    std::optional<std::uint64_t> last;
    for (const auto& number : each.got)
      if (number && std::exchange(last, number) >= number)
        ADD_FAILURE() << name_of(self_) << " got message " << *number << " of " << name_of(peer_)
                      << " twice or late";
  }
}

void message_traffic::check_complete(const message_traffic& other_side) const {
  EXPECT_TRUE(is_open()) << name_of(self_) << " has no communicator with " << name_of(peer_);
  if (first_failure_)
    ADD_FAILURE() << name_of(self_) << " and " << name_of(peer_) << " live, but "
                  << *first_failure_;
  for (const kind which : {untimed, active}) {
    const auto& got = streams_[which].got;
    EXPECT_EQ(std::ranges::count_if(got, [](const auto& each) { return each.has_value(); }),
              static_cast<std::ptrdiff_t>(other_side.streams_[which].sent))
        << name_of(self_) << " has lost messages of " << name_of(peer_);
  }
}

} // namespace tutti::test
