#pragma once

#include "actors/core/actor_registry.hpp"
#include "actors/messaging/endpoint_table.hpp"
#include "actors/messaging/message_router.hpp"
#include "actors/windows/window_wire.hpp"
#include "transports/interface/memory_exchange.hpp"

#include <map>
#include <mutex>

// How the two sides of one-sided access and the endpoints reach each other.

namespace tutti::detail {

class memory_domain;

/// What an origin needs to copy to and from a window without help from the window's process.
struct window_address {
  /// For a direct copy, or 0.
  std::uint64_t base = 0;
  /// Of a registration, or empty.
  std::vector<std::byte> descriptor;
};

/// How the channel to a peer lets that peer copy into a window by itself.
struct copy_paths {
  /// Whether the two processes can copy straight between their memories.
  bool direct;
  /// Where memory is registered for the peer, or null.
  memory_domain* domain;
};

class window_side;

/// A put or a get that an endpoint carries out by itself. It always comes back to its `owner`.
struct window_copy : pooled {
  enum class outcome : std::uint8_t { done, failed, not_now, never };

  window_side* owner;
  window_side_id origin;
  std::shared_ptr<const window_address> where;
  std::uint64_t offset;
  std::span<std::byte> local;
  bool writes;
  operation* op;

  outcome ended = outcome::done;
  /// If it has `failed`.
  std::string cause;
};

/// The actor of a `window` or of a `remote_window`. It observes the messages that carry the data of
/// large accesses. Each method only posts to its mailbox.
class window_side : public observer {
public:
  virtual void on_frame(frame&& received, process_id peer) = 0;
  virtual void on_attach(frame&& received, process_id peer, copy_paths) {
    on_frame(std::move(received), peer);
  }

  /// Comes when the peer is given up, and again when its endpoint has ended.
  virtual void on_peer_gone(const fault& why, process_id peer) = 0;

  /// The answer to `window_link::ask_if_writing`.
  virtual void on_writer_checked(process_id /*peer*/, bool /*writing*/) {}

  virtual void on_copied(std::unique_ptr<window_copy> /*job*/) {}
};

/// Passes each window frame to the side that it names. Any thread may call `new_id` and `enter`;
/// the rest needs the progress lock.
class window_table final : frame_handler, peer_observer {
public:
  explicit window_table(endpoint_table& endpoints);

  window_side_id new_id();
  void enter(window_side_id id, window_side& side);
  void leave(window_side_id id);
  window_side* find(window_side_id id) const;

  /// The memory of allocated windows.
  shareable_arena arena;

private:
  void on_frame(frame&& received, process_id peer) override;
  void on_endpoint_closed(process_id peer, const fault& why) override;
  void on_endpoint_removed(process_id peer, const fault& why) override {
    on_endpoint_closed(peer, why);
  }

  const endpoint_table& endpoints_;
  mutable std::mutex guard_;
  std::uint64_t last_id_ = 0;
  std::map<window_side_id, window_side*> sides_;
};

/// What both sides use of their poller.
struct window_parts {
  node_context& node;
  actor_registry& actors;
  endpoint_table& endpoints;
  window_table& sides;
  message_router& messages;

  /// Posts a send or a receive for the data of a large access. `watcher` gets it when it has ended.
  operation& post_data(operation_kind kind, process_id peer, std::uint64_t tag, const region& data,
                       observer& watcher) const {
    auto& op = *new operation{node, kind, traffic::control, {window_context, peer, tag}};
    op.data = data;
    op.watcher = &watcher;
    messages.route(op);
    return op;
  }
};

/// Counts the bytes of frames that an endpoint has yet to send.
using unsent_bytes = std::shared_ptr<std::uint64_t>;

/// Posts to the endpoint for `peer`. What is sent after that endpoint has ended is dropped.
struct window_link {
  static constexpr std::size_t longest_body = least_max_packed;

  /// Frames keep their order, also across a quiesce.
  void send(const window_header& header, byte_view body = {}, unsent_bytes unsent = {}) const;

  void copy(std::unique_ptr<window_copy> job) const;

  /// Drops what the endpoint keeps for the copies of `origin`, or else its request to attach if
  /// that has yet to leave.
  void forget(window_side_id origin, bool was_granted) const;

  /// Gives the peer up for a frame that makes no sense.
  void reject(const frame_header& culprit) const;

  /// Asks whether the kernel is still copying into a window for a peer that was given up. Returns
  /// false if the endpoint has ended, which it does only after such copies.
  bool ask_if_writing(const window_table& sides, window_side_id asker) const;

  const endpoint_table& endpoints;
  process_id peer;
};

} // namespace tutti::detail
