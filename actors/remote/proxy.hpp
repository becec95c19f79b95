#pragma once

#include "actors/caf/proxy_base.hpp"
#include "actors/core/operation.hpp"
#include "actors/remote/packet.hpp"

namespace tutti::detail {

/// Stands for an actor of another process, and is the sending end of the flow to it. A message is
/// serialised on the thread that sends it, and then goes to the courier.
class proxy final : public proxy_base {
public:
  proxy(caf::actor_config& config, std::shared_ptr<post_office> office, process_id home)
      : proxy_base(config), office_(std::move(office)), home_(home) {}

  static actor_ptr make(post_office& office, process_id home, actor_key key);
  static proxy& of(const actor_ptr& handle) { return static_cast<proxy&>(*handle->get()); }

  // -- Any thread ---------------------------------------------------------------------------------

  process_id home() const { return home_; }
  post_office& office() const { return *office_; }

  bool ended() const { return state_.load() == state::ended; }
  bool overflowed() const { return state_.load() == state::overflowed; }
  bool has_room() const {
    return state_.load() == state::open && outstanding() < office_->limits.window;
  }

  /// What has been accepted, and not yet consumed as far as we know.
  std::uint64_t outstanding() const { return outstanding_.load(); }

  void reset();

  /// Such as "send to actor 7 on rank 2".
  error failure(errc code, std::string cause) const;
  fault overflow() const;

  // -- The courier --------------------------------------------------------------------------------

  void count_consumed(std::uint64_t cost) { outstanding_ -= cost; }

  /// From now on requests are answered with `why`. Call `bury` afterwards.
  void end(fault why);
  const fault& cause_of_end() const { return why_ended_; }
  caf::error answer_after_end() const;

  /// Repeats here what our actor has done at home.
  void mirror_link(const actor_ptr& local, bool linked);

  /// The flow, for `outgoing`.
  struct {
    owning_list<packet> backlog;
    linked_list<operation> awaiting_room;
    std::uint64_t in_flight = 0;
    /// Whether the home knows that we want to hear when all is consumed.
    bool settling = false;
  } flow;

  /// For `imports`: how often the home has counted us as a holder.
  std::uint64_t loans = 0;

  /// For `incoming`: our actor's messages that wait for attachments, and its end behind them.
  std::uint64_t held_messages = 0;
  std::optional<caf::error> last_words;

private:
  enum class state : std::uint8_t { open, overflowed, ended };

  bool forward(caf::mailbox_element& element) override;
  bool add_backlink(caf::abstract_actor* other) override;
  bool remove_backlink(caf::abstract_actor* other) override;

  bool comes_of_link(const caf::exit_msg& exit);
  bool admits_more();
  bool can_answer(const actor_ptr& sender) const;
  std::unique_ptr<packet> address_packet(actor_ptr sender, caf::message_id id);
  void send_link(letter_kind kind, caf::abstract_actor& other);
  void send_instead(caf::mailbox_element& element, const error& why);
  void refuse(const caf::mailbox_element& element, function_ref<error()> why);
  bool first_to_tell(const actor_ptr& sender);

  const std::shared_ptr<post_office> office_;
  const process_id home_;
  std::atomic<state> state_{state::open};
  std::atomic<std::uint64_t> outstanding_{0};
  /// Written before `state_` says so.
  fault why_ended_{};
  std::atomic<std::uint64_t> unreported_losses_{0};

  /// The senders that have heard of the overflow.
  std::mutex told_mutex_;
  std::set<std::pair<const void*, caf::actor_id>> told_;
};

} // namespace tutti::detail
