#pragma once

#include "actors/core/actor_registry.hpp"
#include "actors/messaging/endpoint_table.hpp"

#include <tutti/window_key.hpp>

#include <map>
#include <mutex>

// How the actors of one-sided access and the endpoints reach each other.

namespace caf {
class actor;
} // namespace caf

namespace tutti::detail {

class memory_domain;

/// A process's own number for one of its windows, or of its views of a window. Never reused.
enum class party_id : std::uint64_t {};

/// What a frame of kind `window` does. It is the low byte of the header's `context`; the `tag` is
/// the party that it goes to, and the `word` the one that it comes from.
enum class window_step : std::uint8_t {
  // From a view to its window.
  attach, ///< The size in the key. Asks for a lease, without which nothing below may come.
  write,  ///< Pieces, each with its data.
  read,   ///< Pieces. It is answered with their data.
  update, ///< Pieces, each with its operands.
  fetch,  ///< The same, and answered with what was there before.
  notify, ///< A `notice_body`.
  sync,   ///< It is answered with nothing.
  release,

  // From a window to a view.
  grant, ///< A `grant_body`, and the descriptor of a registration if there is one.
  refuse,
  answer, ///< To the oldest frame that is due one.
  recall, ///< The key is being withdrawn: finish what has started, and release the lease.
};

struct window_header {
  window_step step;
  party_id to;
  party_id from;
  /// 24 bits. Of an update or a fetch, which one it is.
  std::uint32_t detail = 0;

  static window_header of(const frame_header& header) {
    return {static_cast<window_step>(header.context & 0xff), party_id{header.tag},
            party_id{header.word}, header.context >> 8};
  }
};

/// The ways into a window that need no help from its process.
struct window_address {
  /// For a direct copy, or 0.
  std::uint64_t base = 0;
  /// Of a registration, or empty.
  std::vector<std::byte> descriptor;
};

class window_party;

/// A put or a get that an endpoint carries out by itself. It always comes back to the view.
struct window_copy : pooled {
  enum class outcome : std::uint8_t { done, failed, not_now, never };

  window_party* owner;
  party_id view;
  std::shared_ptr<const window_address> where;
  std::uint64_t offset;
  std::span<std::byte> local;
  bool writes;
  operation* op;

  outcome ended = outcome::done;
  /// If it has `failed`.
  std::string cause;
};

/// A window or a view. Each method only posts to its mailbox.
class window_party {
public:
  virtual ~window_party() = default;
  virtual void on_frame(frame&& lease, process_id peer) = 0;

  /// Comes when the peer is given up, and again when its endpoint has ended.
  virtual void on_peer_gone(const fault& why, process_id peer) = 0;

  virtual void on_copied(std::unique_ptr<window_copy> /*job*/) {}
};

/// The parties of one node. Any thread may enter one; the rest needs the progress lock.
class window_table final : frame_handler, peer_observer {
public:
  /// Registers for the window frames of `endpoints`, to pass each to its party.
  explicit window_table(endpoint_table& endpoints);

  party_id new_id();
  void enter(party_id id, window_party& party);
  void leave(party_id id);

private:
  window_party* find(party_id id) const;
  void on_frame(frame&& lease, process_id peer) override;
  void on_written_off(process_id peer, const fault& why) override;
  void on_retired(process_id peer, const fault& why) override { on_written_off(peer, why); }

  const endpoint_table& endpoints_;
  mutable std::mutex guard_;
  std::uint64_t last_id_ = 0;
  std::map<party_id, window_party*> parties_;
};

/// What the actors of windows and views use of their poller.
struct window_parts {
  node_context& node;
  actor_registry& actors;
  endpoint_table& endpoints;
  window_table& parties;
};

/// Counts the bytes of frames that an endpoint has yet to send.
using unsent_bytes = std::shared_ptr<std::uint64_t>;

/// A party's way to the endpoint for `peer`. What it sends after that has ended is dropped.
struct window_link {
  static constexpr std::size_t longest_body = least_max_packed;

  /// Frames keep their order, also across a quiesce.
  void send(const window_header& header, byte_view body = {}, unsent_bytes tally = {}) const;

  void copy(std::unique_ptr<window_copy> job) const;

  /// Drops what the endpoint keeps for the copies of `view`, or else its request for a lease if
  /// that has yet to leave.
  void forget(party_id view, bool had_lease) const;

  /// Gives the peer up for a frame that makes no sense.
  void reject(const frame_header& culprit) const;

  /// Whether the two processes can copy straight between their memories.
  bool direct() const;

  /// Where memory is registered for this peer, or null.
  memory_domain* domain() const;

  /// Whether the kernel is still copying into a window for a peer that was given up.
  bool may_still_write() const;

  const endpoint_table& endpoints;
  process_id peer;
};

/// A handler that sends each notice to `actor`, or none for a null handle.
std::function<void(const put_notice&)> notices_for(const caf::actor& actor);

} // namespace tutti::detail
