#pragma once

#include "actors/caf/proxy_base.hpp"
#include "actors/core/operation.hpp"
#include "actors/remote/courier_peers.hpp"
#include "actors/remote/exports.hpp"
#include "actors/remote/packet.hpp"

#include <caf/proxy_registry.hpp>

namespace tutti::detail {

/// A packet that has come in. Its actors are found at once, since the control letters that follow
/// it may release their last references.
struct incoming_packet : pooled, list_member {
  /// What only a packet with a footer has.
  struct extras {
    /// As `packet_footer` lists them. Null for one that is out of reach.
    std::vector<actor_ptr> actors;
    attachment_list attachments;
    /// How many attachments have yet to come.
    std::size_t missing = 0;
    /// Why it cannot be delivered.
    std::optional<fault> failure;
  };

  letter_form form() const { return form_of(raw->header); }
  caf::message_id id() const { return caf::message_id{raw->header.word}; }
  bool complete() const { return !more || more->missing == 0; }

  std::unique_ptr<letter> raw;
  packet_view parts;
  actor_ptr to;
  actor_ptr sender;
  std::uint64_t cost = 0;
  std::unique_ptr<extras> more;
};

/// Decodes the message of a packet, and gives CAF the actors for the handles in it. It runs in
/// callbacks, since it calls users' `inspect` functions.
class packet_decoder : caf::proxy_registry::backend {
public:
  packet_decoder(remote_context& context, courier_peers& peers, exports& exported)
      : context_(context), peers_(peers), exports_(exported), proxies_(context.system, *this) {}

  tl::expected<caf::message, fault> message_of(process_id peer, incoming_packet& next) {
    if (next.more && next.more->failure)
      return tl::unexpected{*next.more->failure};
    auto decoded =
        next.parts.footer.actors > 1 ? decode_with_handles(peer, next) : decode(peer, next);
    if (!decoded)
      return tl::unexpected{fault{errc::bad_type, std::move(decoded.error())}};
    return std::move(*decoded);
  }

private:
  caf::strong_actor_ptr make_proxy(caf::node_id node, caf::actor_id id) override {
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

  void set_last_hop(caf::node_id*) override {}

  tl::expected<caf::message, std::string> decode(process_id peer, incoming_packet& next) {
    attachment_list none;
    auto& attachments = next.more ? next.more->attachments : none;
    const byte_view bytes = next.parts.footer.message_attached != 0
                                ? byte_view{attachments.buffers.back().bytes()}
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

  // CAF looks for a local actor in its registry, and makes a null handle of one that has exited. So
  // a placeholder is registered for each of those, and if another exits meanwhile, this decodes
  // again.
  tl::expected<caf::message, std::string> decode_with_handles(process_id peer,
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

  remote_context& context_;
  courier_peers& peers_;
  exports& exports_;
  caf::proxy_registry proxies_;
  /// The actors of the message that is being decoded, and the index of the last one asked for.
  std::span<const actor_ptr> actors_;
  std::size_t cursor_ = 0;
  /// Whether `proxies_` has entries, which must not outlive the decoding.
  bool asked_ = false;
};

} // namespace tutti::detail
