#include "actors/remote/packet_decoder.hpp"

#include "actors/caf/proxy_base.hpp"

namespace tutti::detail {

tl::expected<caf::message, fault> packet_decoder::message_of(process_id peer,
                                                             incoming_packet& next) {
  if (next.more && next.more->failure)
    return tl::unexpected{*next.more->failure};
  auto decoded =
      next.parts.footer.actors > 1 ? decode_with_handles(peer, next) : decode(peer, next);
  if (!decoded)
    return tl::unexpected{fault{errc::bad_type, std::move(decoded.error())}};
  return std::move(*decoded);
}

tl::expected<caf::message, std::string> packet_decoder::decode(process_id peer,
                                                               incoming_packet& next) {
  std::vector<buffer> none;
  auto& attachments = next.more ? next.more->attachments : none;
  const byte_view bytes = next.parts.footer.message_attached != 0
                              ? byte_view{attachments.back().bytes()}
                              : next.parts.message;
  tl::expected<caf::message, std::string> decoded;
  try {
    auto& types = *peers_[peer].types;
    const user_code scope{"an inspect function"};
    decoded = types.decode(bytes, attachments, proxies_);
  } catch (const std::exception& thrown) {
    decoded = tl::unexpected{unreadable("a message", thrown.what())};
  }
  if (std::exchange(asked_, false))
    proxies_.clear();
  return decoded;
}

// CAF looks for a local actor in its registry, and makes a null handle of one that has exited. So a
// placeholder is registered for each of those, and if another exits meanwhile, this decodes again.
tl::expected<caf::message, std::string> packet_decoder::decode_with_handles(process_id peer,
                                                                            incoming_packet& next) {
  const caf_registry& registry = exports_.registry();
  std::vector<caf::actor_id> locals;
  std::vector<actor_ptr> placeholders;
  const auto all_registered = [&] {
    return std::ranges::all_of(locals, [&](auto id) { return registry.find(id) != nullptr; });
  };
  tl::expected<caf::message, std::string> decoded;
  do {
    locals.clear();
    for (std::size_t i = 1 + next.parts.footer.stages; i < next.parts.footer.actors; ++i) {
      const named_actor name = next.parts.named(i);
      if (origin{name.origin} != context_.own_origin || name.id == 0)
        continue;
      locals.push_back(name.id);
      if (const actor_ptr& actor = next.more->actors[i]; actor && actor->id() == name.id)
        registry.insert(actor);
      if (!registry.find(name.id))
        registry.insert(placeholders.emplace_back(
            proxy_base::placeholder(context_.system, context_.node, name.id)));
    }
    actors_ = next.more->actors;
    decoded = decode(peer, next);
  } while (!all_registered());
  actors_ = {};
  for (const actor_ptr& each : placeholders)
    proxy_base::of(each).signal_exit(exports_.exit_reason(each->id()));
  for (const auto id : locals)
    exports_.release_if_unused(id);
  return decoded;
}

caf::strong_actor_ptr packet_decoder::make_proxy(caf::node_id node, caf::actor_id id) {
  asked_ = true;
  if (!node || id == 0)
    return nullptr;
  for (std::size_t tried = 0; tried < actors_.size(); ++tried) {
    const actor_ptr& next = actors_[++cursor_ % actors_.size()];
    if (next && next->id() == id && next->node() == node)
      return next;
  }
  // With a node ID of our own making, the handle is still found if it is sent on.
  const auto system = origin_of(node);
  auto lost = proxy_base::placeholder(context_.system, system ? node_id_of(*system) : node, id);
  proxy_base::of(lost).signal_exit(link_lost("the actor is not in this job"));
  return lost;
}

} // namespace tutti::detail
