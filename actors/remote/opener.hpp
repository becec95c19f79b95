#pragma once

#include "actors/core/operation.hpp"
#include "actors/remote/packet.hpp"

#include <caf/proxy_registry.hpp>

namespace tutti::detail {

class mail_room;

/// A packet that has come in. Its actors are found at once, since the notes that follow it may give
/// back their last loans.
struct arrival : pooled, list_member {
  /// What only a full one has.
  struct extras {
    /// As `packet_footer` lists them. Null for one that is out of reach.
    std::vector<actor_ptr> actors;
    std::vector<buffer> attachments;
    std::size_t missing = 0;
    /// Why it cannot be delivered.
    std::optional<fault> spoilt;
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

/// Decodes the message of an arrival, and gives CAF the actors for the handles in it.
class opener : caf::proxy_registry::backend {
public:
  explicit opener(mail_room& room);

  tl::expected<caf::message, fault> open(process_id peer, arrival& next);

private:
  caf::strong_actor_ptr make_proxy(caf::node_id node, caf::actor_id id) override;
  void set_last_hop(caf::node_id*) override {}

  tl::expected<caf::message, std::string> decode(process_id peer, arrival& next);
  tl::expected<caf::message, std::string> decode_with_handles(process_id peer, arrival& next);

  mail_room& room_;
  caf::proxy_registry proxies_;
  /// Those of the message being decoded, and where the next is likely to be.
  std::span<const actor_ptr> actors_;
  std::size_t cursor_ = 0;
  bool asked_ = false;
};

} // namespace tutti::detail
