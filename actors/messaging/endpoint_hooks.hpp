#pragma once

#include "actors/core/operation.hpp"
#include "transports/interface/channel.hpp"

// How windows, remote actors and membership attach to the endpoints, which do not know them.

namespace tutti::detail {

class pending_list;

/// Takes the frames of the kinds for which it is registered with the `endpoint_table`. It runs
/// within an endpoint's handler, so it should only post.
class frame_handler {
public:
  virtual ~frame_handler() = default;
  virtual void on_frame(frame&& incoming, process_id peer) = 0;
};

/// Hears what becomes of peers and their endpoints. The methods run within other actors' handlers,
/// so they should only post.
class peer_observer {
public:
  virtual ~peer_observer() = default;

  /// The endpoint of another process has begun to use a new channel.
  virtual void on_connected(process_id) {}

  /// A dial has failed. `connection_manager::client::on_unreachable` explains the codes.
  virtual void on_unreachable(process_id, const fault&) {}

  /// The channel was closed for a quiesce.
  virtual void on_quiesced(process_id) {}

  /// The channel has closed without a goodbye. The endpoint waits for `endpoint::lost`.
  virtual void on_broken(process_id, const fault&, close_reason) {}

  /// The answers to `endpoint::watch` and `endpoint::ask_unsent`.
  virtual void on_sign_of_life(process_id, std::uint64_t /*serial*/) {}
  virtual void on_unsent(process_id, bool /*any*/) {}

  /// Nothing more comes from the peer. This also comes for a dead peer that never had an endpoint.
  virtual void on_peer_gone(process_id, const fault&) {}

  /// An endpoint has closed, and failed its operations. It may still wait for the peer's copies to
  /// end.
  virtual void on_endpoint_closed(process_id, const fault&) {}

  /// That endpoint has ended, and has left the table.
  virtual void on_endpoint_removed(process_id, const fault&) {}

  /// The connection manager has finished closing the channels of retired endpoints.
  virtual void on_lingering_over() {}
};

/// Transfers that a higher part runs on an endpoint's channel, within the endpoint's handlers.
class endpoint_extension {
public:
  virtual ~endpoint_extension() = default;

  /// Does a bounded amount of work. The endpoint calls it only while `has_work` is set.
  virtual void pump() = 0;

  /// Whether no transfer is queued or in flight.
  virtual bool idle() const = 0;

  /// The channel is about to close for a quiesce, with nothing in flight.
  virtual void on_quiescing() = 0;

  /// The peer has resumed on a new channel.
  virtual void on_new_channel() = 0;

  /// Ends all transfers, and keeps the peer out of this process's memory from now on.
  virtual void give_up() = 0;

  /// After `give_up`, whether the kernel is still copying into that memory for the peer.
  virtual bool peer_is_copying() const = 0;

  virtual void list_pending(pending_list& out, process_id peer) = 0;

  bool has_work = false;
};

} // namespace tutti::detail
