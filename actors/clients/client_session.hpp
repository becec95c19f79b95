#pragma once

#include "actors/clients/client_link.hpp"
#include "actors/clients/offer_table.hpp"
#include "actors/cluster/common/cluster_context.hpp"

namespace tutti::detail {

/// A member's side of one client's connection. The client's actors appear in the job as stand-ins,
/// which end with it. It runs in callbacks, but for `open` and what the stand-ins call.
class client_session : public std::enable_shared_from_this<client_session> {
public:
  struct setup {
    std::shared_ptr<cluster_context> context;
    const offer_table& offers;
    /// Counts the client's messages.
    std::uint64_t& received;
    /// Gets why it has ended. The owner then calls `close`.
    std::function<void(client_session&, const fault&)> on_end;
  };

  static std::shared_ptr<client_session> open(setup given, std::unique_ptr<channel> chan);
  explicit client_session(setup given) : given_(std::move(given)), context_(*given_.context) {}

  /// Refuses the client, and waits for it to hang up.
  void turn_away(const fault& why);
  void ask_to_leave();
  void close();

  const std::string& address() const { return address_; }

private:
  class stand_in;
  class subscriber;

  struct known_actor {
    caf::weak_actor_ptr handle;
    /// How often the client has named it since the last release.
    std::uint64_t mentions = 0;
  };

  void serve();
  bool must_wait(const client_note& next);
  bool take(client_link::arrival& next);
  void answer(const client_note& call, const std::optional<fault>& why);
  std::optional<fault> check_offer(const client_note& call) const;
  void subscribe(const client_note& call);
  void unsubscribe(const std::string& name);
  bool deliver(client_link::arrival& next);
  tl::expected<const client_offer*, fault> receiver_of(const client_note& message) const;
  actor_ptr mention(caf::actor_id id);
  void on_released(caf::actor_id id);

  /// Any thread may call it. `kept` is dropped once the note has left.
  std::optional<fault> forward(client_note note, const message_contents& contents, actor_ptr kept);

  const setup given_;
  cluster_context& context_;
  std::shared_ptr<client_link> link_;
  std::string address_;
  bool is_turned_away_ = false;
  std::map<caf::actor_id, known_actor> actors_;
  /// For each name, the topic's port and our subscriber.
  std::map<std::string, std::pair<actor_ptr, actor_ptr>> subscriptions_;
  /// How many bytes have been passed on in a row to receivers that had no room.
  std::size_t overdraft_ = 0;
  duration pause_{};
  timer retry_{[this] { link_->serve_soon(); }};
  /// The bytes that wait for the client.
  const std::shared_ptr<std::atomic<std::uint64_t>> backlog_ =
      std::make_shared<std::atomic<std::uint64_t>>(0);
};

} // namespace tutti::detail
