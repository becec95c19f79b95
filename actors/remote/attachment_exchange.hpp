#pragma once

#include "actors/buffers/buffer_segment.hpp"
#include "actors/messaging/message_router.hpp"
#include "actors/remote/courier_peers.hpp"

#include <map>

namespace tutti::detail {

/// Sends attachments, and passes shared buffers between the processes of a host.
///
/// A shared attachment is only named in its letter. The sender holds it until the receiver says
/// that it has `taken` it. A receiver that has not mapped its segment first asks for that, and one
/// that cannot map it asks for a copy. It needs the progress lock.
class attachment_exchange {
public:
  /// Gets the buffer, or nothing if its bytes will come as an ordinary attachment.
  using recipient = std::function<void(std::optional<buffer>)>;

  attachment_exchange(remote_context& context, message_router& router, courier_peers& peers)
      : context_(context), router_(router), peers_(peers) {}

  /// Gives the attachment its number. The courier's handlers may call this too.
  void send(process_id peer, buffer data, bool shared);

  // -- Only in callbacks --------------------------------------------------------------------------

  /// Calls `then` now or later, unless the peer goes first.
  void take(process_id peer, std::uint64_t number, const attachment_header& what, recipient then);

  /// Takes one of the letters about shared buffers. Returns false if there is no such attachment.
  bool on_letter(process_id peer, letter_kind kind, std::uint64_t number, std::uint64_t word);

  /// Calls `then` once the shared buffers sent so far have been taken, or with false after `limit`.
  void when_taken(duration limit, std::function<void(bool)> then);

  bool is_awaited() const { return static_cast<bool>(on_taken_); }

  void on_peer_gone(process_id peer);
  void close();

private:
  struct offer {
    buffer data;
    bool awaited = false;
  };

  struct wish {
    std::uint64_t number;
    attachment_header what;
    recipient then;
  };

  struct mapping {
    std::shared_ptr<buffer_segment> segment;
    time_point last_held;
  };

  using key = std::pair<process_id, std::uint64_t>;
  using offer_map = std::map<key, offer>;

  void send_copy(process_id peer, std::uint64_t number, buffer data);
  memory_key invite(process_id peer, const buffer& data);
  void on_invited(process_id peer, std::uint64_t segment, memory_key invitation);
  buffer_segment* mapped(std::uint64_t id);
  void fulfil(process_id peer, const wish& wanted, buffer_segment* segment);
  offer_map::iterator end_offer(offer_map::iterator ended);
  void stop_waiting(bool all_taken);
  void sweep();

  remote_context& context_;
  message_router& router_;
  courier_peers& peers_;

  /// By peer and number.
  offer_map untaken_;
  /// What waits for an invitation, by peer and segment.
  std::map<key, std::vector<wish>> wishes_;
  /// Keeps segments mapped for a while, since mapping one takes a round trip.
  std::map<std::uint64_t, mapping> mappings_;
  timer next_sweep_{[this] { sweep(); }};

  std::size_t awaited_ = 0;
  std::function<void(bool)> on_taken_;
  timer wait_limit_{[this] { stop_waiting(false); }};
};

} // namespace tutti::detail
