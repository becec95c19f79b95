#pragma once

#include "actors/core/operation.hpp"
#include "actors/core/process_index.hpp"
#include "actors/messaging/endpoint.hpp"
#include "actors/messaging/endpoint_table.hpp"
#include "actors/remote/actor_name.hpp"
#include "actors/remote/letter_bundler.hpp"
#include "actors/remote/message_kinds.hpp"
#include "actors/remote/remote_context.hpp"
#include "actors/remote/wire.hpp"
#include "runtime/base/byte_io.hpp"
#include "runtime/base/split_text.hpp"
#include "transports/interface/memory_exchange.hpp"

namespace tutti::detail {

/// What the courier knows of one peer.
struct courier_peer {
  /// Made with the hello.
  std::optional<letter_bundler> bundler;
  /// Why the peer is gone, if it is.
  std::optional<fault> gone;
  std::uint64_t attachments_sent = 0;
  std::uint64_t attachments_received = 0;
  /// The start of a letter that takes several frames.
  std::vector<std::byte> parts;

  /// The names of actors whose handles come with its next packet.
  std::map<caf::actor_id, name_ptr> announced;

  // For `letter_log`.
  message_kinds::index kinds;
  std::uint64_t letters_drawn_out = 0;
  std::uint64_t letters_drawn_in = 0;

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
  courier_peers(node_context& node, endpoint_table& endpoints, remote_context& context)
      : node_(node), endpoints_(endpoints), context_(context) {}

  courier_peer& operator[](process_id peer) {
    auto& known = all_[peer];
    if (!known) [[unlikely]]
      known = std::make_unique<courier_peer>();
    return *known;
  }

  /// Also forgets earlier incarnations of that rank which are gone, as the endpoint table does.
  void on_gone(process_id peer, const fault& why) {
    (*this)[peer].gone = why;
    greeted_.erase(peer);
    (*this)[peer].parts = std::vector<std::byte>{};
    if (incarnation_of(peer) != 0)
      std::erase_if(
          gone_, [&](process_id each) { return precedes(each, peer) && (all_.erase(each), true); });
    gone_.insert(peer);
  }

  /// Drops the letter if the peer is gone.
  void send(process_id peer, std::unique_ptr<letter> next) {
    courier_peer& known = (*this)[peer];
    endpoint* target = endpoints_.find_or_open(peer);
    if (target == nullptr)
      return;
    if (!known.bundler) [[unlikely]] {
      known.bundler.emplace(context_.loop(), endpoints_, peer);
      if (!known.gone)
        greeted_.insert(peer);
      target->post<endpoint::send_letter>(make_hello());
    }
    known.bundler->send(*target, std::move(next));
  }

  /// Sends the letters that wait for their bundles to fill.
  void flush() {
    for (const process_id each : greeted_)
      (*this)[each].bundler->flush();
  }

  /// Null if no transport shares memory.
  memory_exchange* sharing() const { return endpoints_.sharing(); }

  /// Where `sharing` reaches that peer. Nothing if it cannot map this process's memory.
  auto sharing_address(process_id peer) const {
    const bool is_near = sharing() != nullptr && node_.peers().same_host(peer, node_.self());
    return is_near ? node_.peers().address(peer, sharing()->transport_name()) : std::nullopt;
  }

  void send_control(process_id peer, letter_kind kind, std::uint64_t tag, std::uint64_t word = 0) {
    send(peer, make_control_letter(kind, tag, word));
  }

  /// Connects, so that the courier hears if the peer dies.
  void watch(process_id peer) {
    if (!(*this)[peer].gone)
      endpoints_.find_or_open(peer);
  }

  /// Copies a frame. Returns the letter that it completes, or null.
  std::unique_ptr<letter> reassemble(process_id peer, const frame& received) {
    const auto payload = received.payload();
    auto& parts = (*this)[peer].parts;
    if (parts.size() + payload.size() > largest_letter) [[unlikely]] {
      parts = std::vector<std::byte>{};
      disconnect(peer, protocol_broken("a letter is over 16 MiB"));
      return nullptr;
    }
    if (kind_of(received.header()) == frame_kind::letter_part) [[unlikely]] {
      parts.insert(parts.end(), payload.begin(), payload.end());
      return nullptr;
    }
    auto next = std::make_unique<letter>();
    next->header = received.header();
    if (!parts.empty()) [[unlikely]]
      next->append_bytes(std::exchange(parts, {}));
    next->append_bytes(payload);
    return next;
  }

  void on_hello(process_id peer, const letter& hello) {
    courier_peer& known = (*this)[peer];
    hello_body theirs;
    byte_reader in{hello.bytes()};
    if (known.types || !in.plain(theirs))
      return disconnect(peer);
    if (theirs.format != type_table::format)
      return disconnect(peer,
                        fault{errc::incompatible, "one side has CAF 0.17 and the other CAF 1"});
    if (std::cmp_greater(std::ranges::count(in.rest, '\0'), most_types))
      return disconnect(peer, protocol_broken("it names more than 65,536 types"));
    // What follows the last NUL is no name.
    const auto names = split_text(in.rest, '\0');
    known.types =
        context_.types().compare(std::vector<std::string>(names.begin(), names.end() - 1));
    known.limits = theirs.limits;
    known.system = origin{theirs.origin};
  }

  /// Ends the connection to a peer that breaks the protocol.
  void disconnect(process_id peer, const std::optional<fault>& why = {}) {
    if (endpoint* source = endpoints_.find(peer))
      source->post<endpoint::force_close>(why.value_or(protocol_broken("a letter is malformed")));
  }

private:
  std::unique_ptr<letter> make_hello() const {
    auto made = make_control_letter(letter_kind::hello, 0, 0);
    made->append(hello_body{type_table::format,
                            static_cast<std::uint64_t>(context_.own_origin.value_or(origin{})),
                            context_.limits});
    for (const std::string& name : context_.types().names())
      made->append_bytes(std::as_bytes(std::span{name.c_str(), name.size() + 1}));
    return made;
  }

  node_context& node_;
  endpoint_table& endpoints_;
  remote_context& context_;
  process_index<std::unique_ptr<courier_peer>> all_;
  std::set<process_id> greeted_;
  std::set<process_id> gone_;
};

} // namespace tutti::detail
