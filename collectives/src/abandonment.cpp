#include "abandonment.hpp"

#include "node_core.hpp"

#include <set>

namespace tutti::detail {

namespace {

struct releaser final : observer {
  void on_ended(operation& op) override { intrusive_ptr_release(&op); }
};

} // namespace

void abandonment::post_receive(observer& listener) {
  auto* op = new operation{
      node_, operation_kind::receive, traffic::control, {context_, envelope::any_peer}};
  op->data = {reinterpret_cast<std::byte*>(&incoming_), sizeof incoming_};
  op->watcher = &listener;
  node_.route(*op);
}

std::optional<breakdown> abandonment::read(const operation& ended) const {
  if (ended.failure() != nullptr)
    return std::nullopt;
  const auto& text = incoming_.cause;
  return breakdown{{incoming_.code, {text.data(), ::strnlen(text.data(), text.size())}},
                   incoming_.culprit};
}

void abandonment::spread(const breakdown& news, std::vector<rank> partners) {
  static auto* const unheeded = new releaser;
  outgoing_ = {news.culprit.value(), news.why.code};
  news.why.cause.copy(outgoing_.cause.data(), outgoing_.cause.size());
  const auto self = static_cast<int>(node_.self());
  const auto ranks = static_cast<int>(node_.peers().size());
  for (int distance = 1; distance < ranks; distance *= 2) {
    partners.emplace_back((self + distance) % ranks);
    partners.emplace_back((self - distance + ranks) % ranks);
  }
  for (const rank peer : std::set<rank>{partners.begin(), partners.end()}) {
    auto* op = new operation{
        node_, operation_kind::send, traffic::control, {context_, static_cast<slot>(peer.value())}};
    op->data = {reinterpret_cast<std::byte*>(&outgoing_), sizeof outgoing_};
    op->watcher = unheeded;
    node_.route(*op);
  }
}

} // namespace tutti::detail
