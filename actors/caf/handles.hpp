#pragma once

// CAF has no hook for the handles inside a message that it serialises, and we have to know them to
// keep their actors alive. So the node ID of a prepared system begins with a mark, and the handles
// are found by searching the bytes for it. A false find does no harm: it names no actor.

#include "actors/caf/compat.hpp"
#include "transports/interface/frame.hpp"

#include <caf/node_id.hpp>

namespace tutti::detail {

/// Tells one actor system from all others, in this job or a later one.
enum class origin : std::uint64_t {};

struct actor_key {
  origin system{};
  caf::actor_id id = 0;
};

caf::node_id node_id_of(origin system);

/// Nothing if `id` lacks the mark.
std::optional<origin> origin_of(const caf::node_id& id);

/// Appends the handles in a serialised message, in their order.
void find_handles(byte_view serialised, std::vector<actor_key>& found);

/// CAF's registry of actors by ID. Serialising a local handle enters the actor there, for as long
/// as it lives; deserialising one looks nowhere else.
class actor_register {
public:
  explicit actor_register(caf::actor_system& system) : system_(system) {}

  actor_ptr find(caf::actor_id id) const;

  /// Does nothing for an actor that has exited.
  void enter(const actor_ptr& actor) const;

  /// Undoes an entry, with the clean-up that it has attached to the actor. Those would pile up.
  void strike(const actor_ptr& actor) const;

private:
  caf::actor_system& system_;
};

} // namespace tutti::detail
