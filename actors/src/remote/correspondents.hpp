#pragma once

#include "operation.hpp"
#include "remote/post_office.hpp"
#include "remote/wire.hpp"

namespace tutti::detail {

class node_core;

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
  correspondents(node_core& node, post_office& office);

  correspondent& operator[](process_id peer) {
    auto& known = all_[index_of(peer)];
    if (!known) [[unlikely]]
      known = std::make_unique<correspondent>();
    return *known;
  }

  bool exists(std::uint64_t place) const { return place < all_.size(); }
  std::size_t size() const { return all_.size(); }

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

  node_core& node_;
  post_office& office_;
  std::vector<std::unique_ptr<correspondent>> all_;
};

} // namespace tutti::detail
