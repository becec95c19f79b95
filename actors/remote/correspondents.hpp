#pragma once

#include "actors/core/operation.hpp"
#include "actors/core/process_index.hpp"
#include "actors/messaging/endpoint_table.hpp"
#include "actors/remote/post_office.hpp"
#include "actors/remote/wire.hpp"

namespace tutti::detail {

/// What the courier knows of one peer.
struct correspondent {
  bool greeted = false;
  /// Why nothing more comes or goes.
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

/// The peers that the courier has had to do with, and its way to their endpoints.
class correspondents {
public:
  correspondents(endpoint_table& endpoints, post_office& office);

  correspondent& operator[](process_id peer) {
    auto& known = all_[peer];
    if (!known) [[unlikely]]
      known = std::make_unique<correspondent>();
    return *known;
  }

  /// Whether a number from a peer can stand for a process.
  static bool plausible(std::uint64_t process) {
    return process <= UINT32_MAX && index_of(process_id(process)) < most_ranks;
  }

  /// Also forgets those that had its rank and are gone, as the node does.
  void on_gone(process_id peer, const fault& why);

  /// Drops the letter if the peer is gone.
  void send(process_id peer, std::unique_ptr<letter> next);

  void note(process_id peer, letter_kind kind, std::uint64_t tag, std::uint64_t word = 0) {
    send(peer, make_note(kind, tag, word));
  }

  /// Connects, so that the courier hears if the peer dies.
  void watch(process_id peer);

  void on_hello(process_id peer, const letter& hello);

  /// Ends the connection to a peer that makes no sense.
  void disown(process_id peer, const std::optional<fault>& why = {});

private:
  std::unique_ptr<letter> make_hello() const;

  endpoint_table& endpoints_;
  post_office& office_;
  process_index<std::unique_ptr<correspondent>> all_;
  std::set<process_id> gone_;
};

} // namespace tutti::detail
