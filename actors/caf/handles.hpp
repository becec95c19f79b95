#pragma once

// How actors' handles are named across processes, and how those in a message are found. The courier
// must know them to keep their actors alive, and CAF has no hook for that.

#include "actors/caf/compat.hpp"
#include "transports/interface/frame.hpp"

#include <caf/node_id.hpp>

namespace tutti::detail {

/// A random number that tells one actor system from all others, in this job or a later one.
enum class origin : std::uint64_t {};

/// Names an actor in any process.
struct actor_key {
  origin system{};
  caf::actor_id id = 0;
};

caf::node_id node_id_of(origin system);

/// Nothing if `id` is not that of a system which was prepared for Tutti.
std::optional<origin> origin_of(const caf::node_id& id);

#if TUTTI_CAF_1

/// Appends the handles in `contents`, in their order, by walking its values a second time. It skips
/// that walk if `serialised`, the result of the first, holds no node ID of ours and so no handle.
void find_handles(const caf::message& contents, byte_view serialised,
                  std::vector<actor_key>& found);

#else

/// While it lives, it appends to `found` each handle that `sink` saves to `out` on this thread.
///
/// A handle is saved as its actor's ID and then its node ID, and our node IDs report here when they
/// are saved. Bytes, strings and numbers never do. But CAF 0.17 makes the same calls for a
/// `caf::node_id` that follows other fields within one element, so that counts as a handle too.
class handle_recorder {
public:
  handle_recorder(const caf::serializer& sink, const std::vector<char>& out,
                  std::vector<actor_key>& found);
  handle_recorder(const handle_recorder&) = delete;
  ~handle_recorder();

  /// Call it before each element of the message is saved.
  void begin_element() { element_start_ = out_.size(); }

  static void on_node_id(const caf::serializer& sink, origin system);

private:
  const caf::serializer& sink_;
  const std::vector<char>& out_;
  std::vector<actor_key>& found_;
  std::size_t element_start_ = 0;
  handle_recorder* outer_;
};

#endif

/// CAF's registry of actors by ID. Serialising a local handle inserts the actor there for as long
/// as it lives, and deserialising one looks nowhere else.
class caf_registry {
public:
  explicit caf_registry(caf::actor_system& system) : system_(system) {}

  actor_ptr find(caf::actor_id id) const;

  /// Does nothing for an actor that has exited.
  void insert(const actor_ptr& actor) const;

  /// Also detaches the clean-up that CAF attached to the actor, or one would pile up per insertion.
  void erase(const actor_ptr& actor) const;

private:
  caf::actor_system& system_;
};

} // namespace tutti::detail
