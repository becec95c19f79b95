#pragma once

#include "actors/clients/client_link.hpp"
#include "actors/cluster/common/cluster_context.hpp"

namespace tutti::detail {

/// A note of the client's, with all that it needs until it is answered.
struct outgoing_note {
  client_link::bytes_ptr bytes;
  /// What it is for, in an error.
  std::string name;
  /// Of a message.
  actor_ptr sender;
  caf::message_id id;
  std::vector<actor_ptr> handles;
  /// Of a published message that had to wait. It ends when the note has left.
  promise published;
  /// Of a call, which is made again if its connection is lost.
  std::uint64_t call = 0;
  std::function<void(const std::optional<fault>&)> on_answer;
};

/// A client's side of one connection. It keeps the client's actors alive while the job holds them,
/// and fails the open requests when it ends. It runs in callbacks.
class member_connection {
public:
  struct listener {
    virtual ~listener() = default;
    virtual void on_published(const std::string& topic, caf::message contents) = 0;
  };

  member_connection(cluster_context& context, listener& owner, std::shared_ptr<client_link> link)
      : context_(context), owner_(owner), link_(std::move(link)),
        address_(link_->remote_address()) {}

  /// Whether the member has let this client in.
  bool is_admitted() const { return is_admitted_; }
  bool takes_notes() const { return is_admitted_ && !is_leaving_ && link_->has_credit(); }
  bool is_leaving() const { return is_leaving_; }
  const std::optional<fault>& end() const { return link_->end(); }
  const std::string& address() const { return address_; }

  void send(outgoing_note next);

  /// Takes what has come.
  void serve();

  /// Says goodbye, once all requests are answered or else `at_once`. The member then hangs up.
  void leave(bool at_once);

  /// Whether messages may have been on their way, and nobody hears of their loss.
  bool may_lose_messages() const { return has_sent_plainly_ && !has_said_goodbye_; }

  /// Fails the open requests, and returns the open calls.
  std::vector<outgoing_note> close(const fault& why);

private:
  struct held_actor {
    actor_ptr actor;
    std::uint64_t mentions = 0;
    /// The IDs of the responses that it waits for.
    std::set<std::uint64_t> awaited;
  };

  held_actor& mention(const actor_ptr& actor);
  bool take(client_link::arrival& next);
  bool deliver(client_link::arrival& next);
  void on_answer(const client_note& answer);

  cluster_context& context_;
  listener& owner_;
  std::shared_ptr<client_link> link_;
  std::string address_;
  bool is_admitted_ = false;
  bool is_leaving_ = false;
  bool has_said_goodbye_ = false;
  bool has_sent_plainly_ = false;
  std::map<caf::actor_id, held_actor> actors_;
  std::size_t open_requests_ = 0;
  std::map<std::uint64_t, outgoing_note> calls_;
};

} // namespace tutti::detail
