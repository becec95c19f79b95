#include "actors/remote/opener.hpp"

#include "actors/remote/mail_room.hpp"

namespace tutti::detail {

opener::opener(mail_room& room) : room_(room), proxies_(room.office.system, *this) {}

tl::expected<caf::message, fault> opener::open(process_id peer, arrival& next) {
  if (next.more && next.more->spoilt)
    return tl::unexpected{*next.more->spoilt};
  auto decoded =
      next.parts.footer.actors > 1 ? decode_with_handles(peer, next) : decode(peer, next);
  if (!decoded)
    return tl::unexpected{fault{errc::bad_type, std::move(decoded.error())}};
  return std::move(*decoded);
}

tl::expected<caf::message, std::string> opener::decode(process_id peer, arrival& next) {
  std::vector<buffer> none;
  auto& apart = next.more ? next.more->attachments : none;
  const byte_view bytes = next.parts.footer.message_attached != 0 ? byte_view{apart.back().bytes()}
                                                                  : next.parts.message;
  tl::expected<caf::message, std::string> decoded;
  try {
    auto& types = *room_.peers[peer].types;
    const user_code scope{"an inspect function"};
    decoded = types.decode(bytes, apart, proxies_);
  } catch (const std::exception& thrown) {
    decoded = tl::unexpected{unreadable("a message", thrown.what())};
  }
  if (std::exchange(asked_, false))
    proxies_.clear();
  return decoded;
}

// CAF looks for a local actor in its registry, and makes a null handle of one that has exited. So a
// stand-in takes that one's place meanwhile, and if one exits just then, we decode again.
tl::expected<caf::message, std::string> opener::decode_with_handles(process_id peer,
                                                                    arrival& next) {
  const actor_register& registry = room_.exported.caf_registry();
  std::vector<caf::actor_id> locals;
  std::vector<actor_ptr> stand_ins;
  const auto all_registered = [&] {
    return std::ranges::all_of(locals, [&](auto id) { return registry.find(id) != nullptr; });
  };
  tl::expected<caf::message, std::string> decoded;
  do {
    locals.clear();
    for (std::size_t i = 1 + next.parts.footer.stages; i < next.parts.footer.actors; ++i) {
      const named_actor name = next.parts.named(i);
      if (origin{name.origin} != room_.office.self || name.id == 0)
        continue;
      locals.push_back(name.id);
      if (const actor_ptr& actor = next.more->actors[i]; actor && actor->id() == name.id)
        registry.enter(actor);
      if (!registry.find(name.id))
        registry.enter(stand_ins.emplace_back(
            proxy_base::stand_in(room_.office.system, room_.office.node, name.id)));
    }
    actors_ = next.more->actors;
    decoded = decode(peer, next);
  } while (!all_registered());
  actors_ = {};
  for (const actor_ptr& each : stand_ins)
    proxy_base::of(each).bury(room_.exported.exit_reason(each->id()));
  for (const auto id : locals)
    room_.exported.tidy(id);
  return decoded;
}

caf::strong_actor_ptr opener::make_proxy(caf::node_id node, caf::actor_id id) {
  asked_ = true;
  if (!node || id == 0)
    return nullptr;
  for (std::size_t tried = 0; tried < actors_.size(); ++tried) {
    const actor_ptr& next = actors_[++cursor_ % actors_.size()];
    if (next && next->id() == id && next->node() == node)
      return next;
  }
  auto lost = proxy_base::stand_in(room_.office.system, node, id);
  proxy_base::of(lost).bury(link_lost("the actor is not in this job"));
  return lost;
}

} // namespace tutti::detail
