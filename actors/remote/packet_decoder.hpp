#pragma once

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
    std::vector<buffer> attachments;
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

  tl::expected<caf::message, fault> message_of(process_id peer, incoming_packet& next);

private:
  caf::strong_actor_ptr make_proxy(caf::node_id node, caf::actor_id id) override;
  void set_last_hop(caf::node_id*) override {}

  tl::expected<caf::message, std::string> decode(process_id peer, incoming_packet& next);
  tl::expected<caf::message, std::string> decode_with_handles(process_id peer,
                                                              incoming_packet& next);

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
