#pragma once

#include "actors/core/operation.hpp"
#include "actors/core/process_index.hpp"
#include "actors/messaging/endpoint_table.hpp"
#include "actors/remote/remote_context.hpp"
#include "actors/remote/wire.hpp"

namespace tutti::detail {

/// What the courier knows of one peer.
struct courier_peer {
  bool hello_sent = false;
  /// Why the peer is gone, if it is.
  std::optional<fault> gone;
  std::uint64_t attachments_sent = 0;
  std::uint64_t attachments_received = 0;
  /// The start of a letter that takes several frames.
  std::vector<std::byte> parts;

  // From its hello.
  std::unique_ptr<peer_types> types;
  origin system{};
  flow_limits limits;
};

/// Whether a number from a peer can stand for a process.
inline bool is_valid_process(std::uint64_t process) {
  return process <= UINT32_MAX && index_of(process_id(process)) < most_ranks;
}

/// The courier's state for each peer, and its way to their endpoints. It begins each conversation
/// with a hello. It needs the progress lock.
class courier_peers {
public:
  courier_peers(endpoint_table& endpoints, remote_context& context);

  courier_peer& operator[](process_id peer) {
    auto& known = all_[peer];
    if (!known) [[unlikely]]
      known = std::make_unique<courier_peer>();
    return *known;
  }

  /// Also forgets earlier incarnations of that rank which are gone, as the endpoint table does.
  void on_gone(process_id peer, const fault& why);

  /// Drops the letter if the peer is gone.
  void send(process_id peer, std::unique_ptr<letter> next);

  void send_control(process_id peer, letter_kind kind, std::uint64_t tag, std::uint64_t word = 0) {
    send(peer, make_control_letter(kind, tag, word));
  }

  /// Connects, so that the courier hears if the peer dies.
  void watch(process_id peer);

  /// Copies a frame. Returns the letter that it completes, or null.
  std::unique_ptr<letter> reassemble(process_id peer, const frame& lease);

  void on_hello(process_id peer, const letter& hello);

  /// Ends the connection to a peer that breaks the protocol.
  void disconnect(process_id peer, const std::optional<fault>& why = {});

private:
  std::unique_ptr<letter> make_hello() const;

  endpoint_table& endpoints_;
  remote_context& context_;
  process_index<std::unique_ptr<courier_peer>> all_;
  std::set<process_id> gone_;
};

} // namespace tutti::detail
