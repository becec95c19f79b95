#pragma once

#include "actors/clients/member_connection.hpp"
#include "actors/clients/member_finder.hpp"

#include <tutti/client.hpp>

namespace tutti::detail {

/// What a `client` refers to. It keeps one connection to some member, and the notes that wait for
/// it. Any thread may call its public methods. The rest runs in the courier's callbacks.
class client_core final : public remote_extension,
                          public std::enable_shared_from_this<client_core>,
                          member_finder::listener,
                          member_connection::listener {
public:
  /// Makes a client in the job of one that `context` belongs to. The request ends once a member has
  /// let it in.
  static std::pair<std::shared_ptr<client_core>, request_base>
  start(std::shared_ptr<cluster_context> context, const client_options& options,
        member_finder::setup members);

  client_core(std::shared_ptr<cluster_context> context, const client_options& options,
              member_finder::setup members);

  const std::shared_ptr<cluster_context>& context() const { return context_; }

  request_base find(std::string name, service_kind kind, actor_slot into, deadline limit);

  /// `note` says whom it is for. Returns why it cannot be sent, if it cannot.
  std::optional<fault> send(client_note note, const caf::mailbox_element& element,
                            promise published = {});

  bool has_room() const { return queued_ < client_window; }

  /// Tells the member whether the topic has subscribers here. The promise may be empty.
  void announce_demand(std::string topic, promise end);

private:
  void close(std::shared_ptr<void> open) override;
  void finish() override;
  void on_found(std::unique_ptr<channel> chan) override;
  void on_attempt_failed(fault why) override;
  void on_published(const std::string& topic, caf::message contents) override;

  outgoing_note make_call(client_note note,
                          std::function<void(const std::optional<fault>&)> on_answer);
  outgoing_note make_subscription(const std::string& topic, const promise& end);
  actor_ptr handle_for(const std::string& name, service_kind kind);
  void queue(outgoing_note next);
  void serve();
  void drop(member_connection& ended);
  void on_admitted();
  void fail_waiting(const fault& why);
  void later(void (client_core::*work)());
  void on_patience_over();

  const std::shared_ptr<cluster_context> context_;
  const duration connect_timeout_;
  const duration liveness_;
  member_finder finder_;

  std::unique_ptr<member_connection> current_;
  /// Whether `on_admitted` has run for that one.
  bool is_connected_ = false;
  /// Connections to members that are leaving, until their requests are answered.
  std::list<std::unique_ptr<member_connection>> retiring_;
  /// While it runs, new notes wait for those connections to end, so as not to overtake.
  timer keeping_order_{[this] { later(&client_core::serve); }};
  timer patience_{[this] { later(&client_core::on_patience_over); }};
  fault last_failure_{errc::unreachable, "nobody has answered"};
  promise first_connection_;

  std::deque<outgoing_note> outbox_;
  std::atomic<std::uint64_t> queued_{0};
  std::uint64_t last_call_ = 0;
  std::map<std::string, actor_ptr> topics_;
  /// Keeps the node from stopping until what was sent has been delivered.
  std::shared_ptr<void> closing_;
  std::atomic<bool> is_closed_{false};
  /// Serialising a handle puts its actor into CAF's registry, until `send` has taken it out.
  std::recursive_mutex encoding_;
};

} // namespace tutti::detail
