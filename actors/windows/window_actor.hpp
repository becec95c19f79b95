#pragma once

#include "actors/core/node_context.hpp"
#include "actors/messaging/handler_backlog.hpp"
#include "actors/windows/window_wire.hpp"
#include "transports/interface/memory_exchange.hpp"
#include "transports/interface/native_access.hpp"

#include <tutti/window.hpp>

#include <set>

namespace tutti::detail {

/// The actor of one window. It gives a lease to each view that asks, serves what views cannot do by
/// themselves, and takes the leases back before the memory goes.
class window_actor final : public pinned<window_actor>, public window_party {
public:
  struct arrived {
    frame lease;
    process_id peer;
  };
  struct peer_gone {
    process_id peer;
  };
  struct look_due {};
  struct handler_changed {
    std::shared_ptr<notice_handler> handler;
  };
  /// The last handle has been dropped.
  struct freed {};

  /// `own` is empty if `memory` is borrowed.
  window_actor(window_parts parts, std::span<std::byte> memory, shareable_memory own);

  // These never change, so any thread may call them.
  node_context& node() const { return node_; }
  const window_key& key() const { return key_; }
  std::span<std::byte> memory() const { return memory_; }
  bool borrows() const { return own_.base == nullptr; }

  void run() override { drain<arrived>(); }

  /// The only operation is a withdrawal.
  void handle(start& message);
  void handle(interrupted&) {}
  void handle(stop& message);
  void handle(arrived& message);
  void handle(peer_gone& message);
  void handle(look_due& message);
  void handle(handler_changed& message);
  void handle(freed& message);

private:
  enum class phase : std::uint8_t { open, withdrawing, closed, dismissed };
  using lessee = std::pair<process_id, party_id>;

  void on_frame(frame&& lease, process_id peer) override { post<arrived>(std::move(lease), peer); }
  void on_peer_gone(const fault&, process_id peer) override { post<peer_gone>(peer); }
  void report(state_report& out) const override;
  void list_pending(pending_list& out) override;

  void send(const lessee& to, window_step step, byte_view body = {}, unsent_bytes tally = {}) const;
  void answer_lessee(const lessee& asker, byte_view body, unsent_bytes tally);
  bool on_attach(const lessee& asker, const frame& lease);
  grant_body ways_for(const window_link& link);
  byte_view descriptor_for(const window_link& link);
  bool serve(const lessee& asker, const window_header& header, const frame& lease);
  std::optional<std::size_t> serve_pieces(const window_header& header, byte_view body,
                                          std::span<std::byte> answer);
  bool on_notify(process_id source, const frame& lease);
  void withdraw();
  void close_if_free();

  node_context& node_;
  actor_registry& actors_;
  const endpoint_table& endpoints_;
  window_table& parties_;
  std::span<std::byte> memory_;
  shareable_memory own_;
  window_key key_;
  phase phase_ = phase::open;
  bool freed_ = false;
  /// Whether another process may have mapped the memory.
  bool mapped_ = false;
  bool told_of_loss_ = false;
  bool mapped_by_the_dead_ = false;
  /// Peers that were given up, for which the kernel was still copying.
  std::set<process_id> writers_;
  timer next_look_{[this] { post<look_due>(); }};
  /// With the answers that wait in the endpoint for each.
  std::map<lessee, unsent_bytes> leases_;
  /// Null where registering has failed.
  std::map<memory_domain*, std::unique_ptr<registration>> registrations_;
  linked_list<operation> withdrawals_;
  std::shared_ptr<notice_handler> handler_;
  handler_backlog backlog_{loop()};
  std::uint64_t served_frames_ = 0;
  std::uint64_t notices_ = 0;
};

} // namespace tutti::detail
