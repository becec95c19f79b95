#pragma once

#include "actors/core/node_context.hpp"
#include "actors/messaging/active/handler_backlog.hpp"
#include "actors/windows/window_link.hpp"
#include "transports/interface/memory_exchange.hpp"
#include "transports/interface/native_access.hpp"

#include <tutti/window.hpp>

#include <set>

namespace tutti::detail {

/// The actor of one `window`: in MPI's words, the target. It lets origins attach, serves the
/// accesses that they cannot do by themselves, and recalls every attachment before the memory goes.
/// Users see an attachment as a "lease", which has nothing to do with those of membership.
class window_actor final : public pinned<window_actor>, public window_side {
public:
  struct arrived {
    frame received;
    process_id peer;
  };
  struct attach_request {
    /// On the heap, since the whole would not fit into a cell of the mailbox.
    std::unique_ptr<frame> received;
    process_id peer;
    copy_paths paths;
  };
  struct message_ended {
    operation_ref message;
  };
  struct peer_gone {
    process_id peer;
  };
  struct writer_checked {
    process_id peer;
    bool writing;
  };
  struct writers_check_due {};
  struct handler_changed {
    std::shared_ptr<notice_handler> handler;
  };
  /// The last handle has been dropped.
  struct freed {};

  /// `own` is empty if `memory` is borrowed.
  window_actor(window_parts parts, std::span<std::byte> memory, shareable_memory own);

  // These never change, so any thread may call them.
  node_context& node() const { return parts_.node; }
  const window_key& key() const { return key_; }
  std::span<std::byte> memory() const { return memory_; }
  bool borrows() const { return own_.base == nullptr; }

  void run() override { drain<arrived>(); }

  /// The only operation is a withdrawal.
  void handle(start& message);
  void handle(interrupted&) {}
  void handle(stop&) { withdraw(); }
  void handle(arrived& message);
  void handle(attach_request& message);
  void handle(message_ended& ended);
  void handle(peer_gone& message);
  void handle(writer_checked& message);
  void handle(writers_check_due& message);
  void handle(handler_changed& message);
  void handle(freed& message);

private:
  enum class phase : std::uint8_t { open, withdrawing, closed, dismissed };
  using origin_id = std::pair<process_id, window_side_id>;

  struct attachment {
    /// Of the answers that wait for it in the endpoint.
    unsent_bytes unsent = std::make_shared<std::uint64_t>(0);
    std::size_t messages = 0;
  };

  /// A send or a receive for a large access.
  struct served_message {
    window_side_id origin;
    operation* op;
  };

  void on_frame(frame&& received, process_id peer) override {
    post<arrived>(std::move(received), peer);
  }
  void on_attach(frame&& received, process_id peer, copy_paths paths) override {
    post<attach_request>(std::make_unique<frame>(std::move(received)), peer, paths);
  }
  void on_ended(operation& op) override { post<message_ended>(operation_ref{&op, false}); }
  void on_peer_gone(const fault&, process_id peer) override { post<peer_gone>(peer); }
  void on_writer_checked(process_id peer, bool writing) override {
    post<writer_checked>(peer, writing);
  }
  void report(state_report& out) const override;
  void list_pending(pending_list& out) override;

  void send(const origin_id& to, window_step step, byte_view body = {},
            unsent_bytes unsent = {}) const;
  void send_answer(const origin_id& origin, byte_view body, unsent_bytes unsent);
  grant_body make_grant(process_id peer, copy_paths paths);
  byte_view descriptor_for(memory_domain* domain);
  bool serve(const origin_id& origin, const window_header& header, const frame& received);
  std::optional<std::size_t> serve_pieces(const window_header& header, byte_view body,
                                          std::span<std::byte> answer);
  bool start_message(const origin_id& origin, window_step step, const frame& received);
  bool abandon_message(process_id peer, const frame& received);
  void abandon_messages(process_id peer, std::optional<window_side_id> origin);
  bool on_notify(process_id source, const frame& received);
  void detach(process_id peer);
  void withdraw();
  void close_if_free();

  window_parts parts_;
  std::span<std::byte> memory_;
  shareable_memory own_;
  window_key key_;
  phase phase_ = phase::open;
  bool freed_ = false;
  /// Whether another process may have mapped the memory.
  bool mapped_ = false;
  bool warned_of_lost_notice_ = false;
  bool mapped_by_the_dead_ = false;
  /// Peers that were given up, for which the kernel was still copying.
  std::set<process_id> writers_;
  timer writers_timer_{[this] { post<writers_check_due>(); }};
  std::map<origin_id, attachment> attachments_;
  /// By peer and tag.
  std::map<std::pair<process_id, std::uint64_t>, served_message> messages_;
  /// Null where registering has failed.
  std::map<memory_domain*, std::unique_ptr<registration>> registrations_;
  /// Set while allocated memory is in use as a window.
  std::optional<lasting_memory::range> listed_;
  linked_list<operation> withdrawals_;
  std::shared_ptr<notice_handler> handler_;
  handler_backlog backlog_{loop()};
  std::uint64_t served_frames_ = 0;
  std::uint64_t notices_ = 0;
};

} // namespace tutti::detail
