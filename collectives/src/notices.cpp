#include "notices.hpp"

#include "communicator_actor.hpp"

#include <cstring>

namespace tutti::detail {

namespace {

static_assert(std::has_unique_object_representations_v<notice>, "padding must not reach a peer");

constexpr std::uint64_t notice_tag = 0;
// Nobody sends it, so such a receive ends only when its peer does.
constexpr std::uint64_t silence_tag = 1;

} // namespace

void notices::post_receive(traffic lane, process_id from, std::uint64_t tag, region into) {
  if (closed_ || !home_.node().takes_sends())
    return;
  auto* op = new operation{
      home_.node(), operation_kind::receive, lane, {home_.ranks().context(), from, tag}};
  op->data = into;
  op->watcher = &listener_;
  op->cookie = tag == silence_tag ? 1 : 0;
  receives_.push_back(op);
  home_.node().route(*op);
}

void notices::listen() {
  incoming_ = {};
  post_receive(traffic::control, envelope::any_peer, notice_tag,
               {reinterpret_cast<std::byte*>(&incoming_), sizeof incoming_});
}

// They would keep their credit from other communicators for ever.
void notices::discard_next() {
  post_receive(traffic::collective, envelope::any_peer, envelope::any_tag);
}

void notices::watch(process_id peer) {
  if (watched_.insert(peer).second)
    post_receive(traffic::control, peer, silence_tag);
}

void notices::watch_acquaintances() {
  for (const member& each : home_.ranks().members)
    if (home_.node().find_endpoint(each.place) != nullptr)
      watch(each.place);
}

const breakdown* notices::loss(process_id peer) const {
  const auto found = lost_.find(peer);
  return found != lost_.end() ? &found->second : nullptr;
}

std::optional<notice> notices::take(operation& ended) {
  const operation_ref kept{&ended, false};
  std::erase(receives_, &ended);
  const error* why = ended.failure();
  if (why != nullptr && (why->code() == errc::cancelled || why->code() == errc::stopped))
    return std::nullopt;
  if (ended.traffic_class == traffic::collective) {
    discard_next();
  } else if (ended.cookie == 0) {
    const notice text = incoming_;
    listen();
    if (why == nullptr)
      return text;
  } else if (why != nullptr) {
    lost_.emplace(ended.address.peer, loss_of(home_.node(), ended.address.peer, *why));
  }
  return std::nullopt;
}

bool notices::close() {
  if (!std::exchange(closed_, true))
    for (operation* each : receives_)
      each->interrupt(interruption::abandon);
  return receives_.empty();
}

void notices::send(process_id to, const notice& text) {
  const team& members = home_.ranks().members;
  const auto found = std::ranges::find(members, to, &member::place);
  // Once the endpoints are closing, that tells the others.
  if (found == members.end() || !home_.node().takes_sends())
    return;
  auto* op = new operation{
      home_.node(), operation_kind::send, traffic::control, {found->context, to, notice_tag}};
  auto copy = std::make_unique<holder_of<notice>>(notice{text});
  op->data = {reinterpret_cast<std::byte*>(&copy->value),
              offsetof(notice, tail) + text.awaited().size_bytes()};
  op->owner = std::move(copy);
  op->watcher = &unheeded();
  home_.node().route(*op);
}

void notices::spread(const breakdown& news) {
  notice text{.about = notice::subject::breakdown, .code = news.why.code, .culprit = news.culprit};
  const auto length = news.why.cause.copy(reinterpret_cast<char*>(&text.tail), sizeof text.tail);
  text.count = static_cast<std::uint8_t>((length + sizeof(process_id) - 1) / sizeof(process_id));
  const rank_table& ranks = home_.ranks();
  const int all = ranks.everybody();
  std::set<process_id> told;
  for (int distance = 1; distance < all; distance *= 2) {
    told.insert(ranks.members[(ranks.self + distance) % all].place);
    told.insert(ranks.members[(ranks.self - distance + all) % all].place);
  }
  // Those with a connection hear the cause from us before they can find us gone.
  for (const member& each : ranks.members)
    if (each.place != home_.node().self() && home_.node().find_endpoint(each.place) != nullptr)
      told.insert(each.place);
  for (const process_id peer : told)
    send(peer, text);
  discard_next();
}

breakdown notices::breakdown_in(const notice& text) {
  const auto* cause = reinterpret_cast<const char*>(&text.tail);
  return {{text.code, {cause, ::strnlen(cause, sizeof text.tail)}}, text.culprit};
}

} // namespace tutti::detail
