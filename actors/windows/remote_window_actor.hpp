#pragma once

#include "actors/core/node_context.hpp"
#include "actors/windows/atomic_kernel.hpp"
#include "actors/windows/framed_accesses.hpp"
#include "actors/windows/large_accesses.hpp"

namespace tutti::detail {

/// The actor behind a `remote_window`: in MPI's words, the origin. It attaches to the window, and
/// starts accesses in order, each by the best path: on memory that it has mapped, as a copy by the
/// endpoint, or as frames or a message for the window's actor.
///
/// An access is `queued` until it starts, `offered` while the endpoint or `large_` has it, `moving`
/// while it goes in parts, and then perhaps `awaiting_answer`.
class remote_window_actor final : public pinned<remote_window_actor>, public window_side {
public:
  /// A plain access or a flush whose caller waits for the handler. If that does not set `done`, the
  /// caller makes an operation for it.
  struct attempt {
    operation_kind kind;
    std::uint64_t offset;
    std::span<std::byte> bytes;
    bool& done;
  };
  /// The same for an atomic access to consecutive bytes.
  struct atomic_attempt {
    const update& how;
    byte_range place;
    const std::byte* operands;
    /// Null unless the old elements are wanted.
    std::byte* before;
    bool& done;
  };
  struct arrived {
    frame received;
    process_id peer;
  };
  struct copied {
    std::unique_ptr<window_copy> job;
  };
  struct message_ended {
    operation_ref message;
  };
  struct peer_gone {
    fault why;
  };
  /// Continues work that was cut short so that other actors could run.
  struct resume {};
  /// The last handle has been dropped.
  struct freed {};

  remote_window_actor(window_parts parts, window_key key);

  // These never change, so any thread may call them.
  node_context& node() const { return parts_.node; }
  const window_key& key() const { return key_; }

  /// The process that has the window, or `stranger` if the key names none.
  process_id target() const { return link_.peer; }

  bool withdrawn() const { return withdrawn_.load(std::memory_order_acquire); }

  void expect_polling_owner(bool polls) { owner_polls_.store(polls, std::memory_order_relaxed); }

  void run() override { drain<arrived>(); }
  void accept_and_run(operation& op) { post_and_run<start>(op); }

  /// Any thread may call it. Returns whether the access is over.
  bool try_at_once(operation_kind kind, std::uint64_t offset, std::span<std::byte> bytes) {
    bool done = false;
    node().threads().run_quietly_if_free([&] {
      post_if_idle<attempt>(kind, offset, bytes, done);
      return true;
    });
    return done;
  }

  bool try_at_once(const update& how, byte_range place, const std::byte* operands,
                   std::byte* before) {
    bool done = false;
    node().threads().run_quietly_if_free([&] {
      post_if_idle<atomic_attempt>(how, place, operands, before, done);
      return true;
    });
    return done;
  }

  void handle(atomic_attempt& message) {
    const auto [how, place, operands, before, done] = message;
    const auto kernel = atomic_kernel::of(how);
    if (!fast_path_open_ || node().stopping() || !kernel || place.length > atomic_slice ||
        !place.within(key_.size().value()) ||
        !atomic_kernel::lock_free(how.element_size, place.offset | place.length) ||
        framed_.has_atomics()) [[unlikely]]
      return;
    kernel->apply(mapping_.get() + place.offset, place.length, operands, before, true);
    mapped_bytes_ += place.length;
    done = true;
  }

  void handle(attempt& message) {
    const auto [kind, offset, bytes, done] = message;
    if (!fast_path_open_ || node().stopping() || bytes.size() > slice ||
        !byte_range{offset, bytes.size()}.within(key_.size().value()) ||
        (kind == operation_kind::flush && !framed_.idle())) [[unlikely]]
      return;
    if (kind == operation_kind::get)
      copy_bytes(bytes.data(), mapping_.get() + offset, bytes.size());
    else
      copy_bytes(mapping_.get() + offset, bytes.data(), bytes.size());
    mapped_bytes_ += bytes.size();
    if (kind == operation_kind::synchronous_put || kind == operation_kind::flush)
      node().threads().fence_by_release();
    done = true;
  }

  void handle(start& message);
  void handle(interrupted& message);
  void handle(stop& message);
  void handle(arrived& message);
  void handle(copied& message);
  void handle(message_ended& ended);
  void handle(peer_gone& message);
  void handle(resume&) { make_progress(); }
  void handle(freed& message);

private:
  /// The most that is copied to or from mapped memory before other actors get their turn.
  static constexpr std::uint64_t slice = 256 << 10;
  static constexpr std::uint64_t atomic_slice = 64 << 10;

  enum class phase : std::uint8_t { fresh, attaching, attached, releasing, ended, dismissed };

  void on_frame(frame&& received, process_id peer) override {
    post<arrived>(std::move(received), peer);
  }
  void on_copied(std::unique_ptr<window_copy> job) override { post<copied>(std::move(job)); }
  void on_ended(operation& op) override { post<message_ended>(operation_ref{&op, false}); }
  void on_peer_gone(const fault& why, process_id peer) override {
    if (peer == target())
      post<peer_gone>(why);
  }
  void report(state_report& out) const override;
  void list_pending(pending_list& out) override;

  void attach();
  bool on_grant(byte_view body);
  void send(window_step step, byte_view body = {}) const;
  void make_progress();
  bool advance(operation& op);
  bool advance_flush(operation& op);
  bool maps(const access_plan& plan) const;
  bool copies(const access_plan& plan) const;
  void hand_out_mapping(operation& op, std::span<std::byte>& into);
  void offer(operation& op, const access_plan& plan);
  void hand_to_endpoint(operation& op, const access_plan& plan);
  void end_offer(operation& op, const std::optional<fault>& failure);
  void finish(operation& op, const access_plan& plan, bool served);
  void take_back(operation& op);
  void drop(operation& op, const fault& why);
  void refuse(operation& op);
  void refuse_queued();
  void end(const fault& why);
  void wind_down();

  /// Whether the window is mapped, and nothing stands before the next access.
  bool fast_path_open_ = false;
  phase phase_ = phase::fresh;
  window_key key_;
  std::shared_ptr<std::byte> mapping_;
  std::uint64_t mapped_bytes_ = 0;

  window_parts parts_;
  window_link link_;
  window_side_id id_;
  framed_accesses framed_;
  large_accesses large_;
  /// Null if the endpoint cannot copy.
  std::shared_ptr<const window_address> address_;
  /// A mapping that `remote_window::map` has handed out, which outlasts the attachment.
  std::shared_ptr<std::byte> user_mapping_;
  linked_list<operation> queue_;
  /// How far the first in the queue has got.
  std::uint64_t position_ = 0;
  /// How many accesses are `offered`.
  std::size_t offered_ = 0;
  std::uint64_t copied_bytes_ = 0;
  /// Why a put has failed that nobody interrupted. Its caller may wait only for the next flush.
  std::optional<fault> unflushed_failure_;
  /// Why no access starts any more, and whether one has failed for that reason.
  std::optional<fault> refusal_;
  std::atomic<bool> withdrawn_{false};
  std::atomic<bool> owner_polls_{false};
  bool refused_any_ = false;
  bool granted_ = false;
  bool freed_ = false;
  deferred_task next_slice_{[this] { post<resume>(); }};
};

} // namespace tutti::detail
