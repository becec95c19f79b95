#pragma once

#include "actors/caf/proxy_base.hpp"
#include "actors/core/operation.hpp"
#include "actors/remote/actor_name.hpp"
#include "actors/remote/packet.hpp"
#include "actors/remote/warning_log.hpp"

namespace tutti::detail {

class courier;

/// Stands for an actor of another process, and is the sending end of the flow to it. A message is
/// serialised on the thread that sends it, and then goes to the courier.
class proxy final : public proxy_base {
public:
  /// Where a proxy posts its packets and reports losses. The references are valid only while
  /// `context` is open.
  struct owner {
    std::shared_ptr<remote_context> context;
    courier& mailbox;
    warning_log& log;
  };

  proxy(caf::actor_config& config, owner made_by, process_id home, bool shares)
      : proxy_base(config), owner_(std::move(made_by)), home_(home), shares_(shares) {}

  /// `shares` says whether `home` can map this process's shared buffers.
  static actor_ptr make(const owner& made_by, process_id home, bool shares, actor_key key);
  static proxy& of(const actor_ptr& handle) { return static_cast<proxy&>(*handle->get()); }

  // -- Any thread ---------------------------------------------------------------------------------

  process_id home() const { return home_; }
  remote_context& context() const { return *owner_.context; }

  bool ended() const { return state_.load() == state::ended; }
  bool overflowed() const { return state_.load() == state::overflowed; }
  bool has_room() const override {
    const auto& [window, budget] = context().limits;
    return state_.load() == state::open &&
           outstanding() < std::min(window + set_aside_.load(), budget - window);
  }

  /// The cost of the messages that were accepted, and for which no credit has come back.
  std::uint64_t outstanding() const { return outstanding_.load(); }

  /// Sends a message as `enqueue` does, but with a key for a `keyed_actor` if there is one.
  /// One that is not `counted` needs no room, as a response does not.
  bool send(caf::mailbox_element& element, std::optional<std::string_view> key,
            bool counted = true);

  /// Implements `reset_flow`.
  void reset();

  /// See `describe_actor`.
  std::string describe() const;

  /// Such as "send to actor 7 on rank 2".
  error failure(errc code, std::string cause) const;
  fault overflow() const;

  // -- The courier --------------------------------------------------------------------------------

  /// `set_aside` is the cost of the messages in flight that the actor has skipped.
  void count_consumed(std::uint64_t cost, std::uint64_t set_aside) {
    set_aside_ = set_aside;
    outstanding_ -= cost;
  }

  bool window_is_full() const { return flow.in_flight >= context().limits.window + set_aside_; }

  const name_ptr& known_name() const { return name_; }
  void set_name(name_ptr name);

  /// From now on requests are answered with `why`. Call `signal_exit` afterwards.
  void end(fault why);
  const fault& cause_of_end() const { return why_ended_; }
  caf::error error_after_end() const;

  /// Repeats here a link or unlink that the remote actor has made at its home.
  void repeat_link(const actor_ptr& local, bool linked);

  /// The flow, for `outgoing`.
  struct {
    owning_list<packet> backlog;
    linked_list<operation> awaiting_room;
    std::uint64_t in_flight = 0;
    std::uint64_t sent = 0;
    /// Whether the home has been asked for credit as soon as all is consumed.
    bool credit_requested = false;
  } flow;

  /// For `imports`: how many references the home has counted for this process.
  std::uint64_t references = 0;

  /// For `incoming`: how many of the remote actor's messages wait for attachments, and its exit
  /// reason, which must not overtake them.
  std::uint64_t held_messages = 0;
  std::optional<caf::error> pending_exit;

private:
  enum class state : std::uint8_t { open, overflowed, ended };

  bool forward(caf::mailbox_element& element) override { return send(element, std::nullopt); }
  bool add_backlink(caf::abstract_actor* other) override;
  bool remove_backlink(caf::abstract_actor* other) override;

  static void post_to_courier(void* subject);
  void submit(std::unique_ptr<packet> next) const;
  void discard(std::unique_ptr<packet> failed) const;
  bool is_link_exit(const caf::exit_msg& exit);
  bool admits_more();
  bool can_answer(const actor_ptr& sender) const;
  std::unique_ptr<packet> address_packet(actor_ptr sender, caf::message_id id);
  void send_link(letter_kind kind, caf::abstract_actor& other);
  void send_instead(caf::mailbox_element& element, const error& why);
  void refuse(const caf::mailbox_element& element, function_ref<error()> why);
  bool first_to_tell(const actor_ptr& sender);

  const owner owner_;
  const process_id home_;
  const bool shares_;
  std::atomic<state> state_{state::open};
  std::atomic<std::uint64_t> outstanding_{0};
  std::atomic<std::uint64_t> set_aside_{0};
  /// Written before `state_` says so.
  fault why_ended_{};
  std::atomic<std::uint64_t> unreported_losses_{0};

  /// Guards what follows, though the courier reads the name without it.
  mutable std::mutex mutex_;
  name_ptr name_;
  /// The senders that have heard of the overflow.
  std::set<std::pair<const void*, caf::actor_id>> told_;
};

/// For a message of Tutti's own that must not fail for lack of room, and whose protocol bounds it.
inline void enqueue_past_budget(const actor_ptr& to, caf::mailbox_element_ptr element) {
  if (auto* remote = dynamic_cast<proxy*>(to->get()))
    remote->send(*element, std::nullopt, false);
  else
    to->enqueue(std::move(element), nullptr);
}

} // namespace tutti::detail
