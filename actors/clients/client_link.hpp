#pragma once

#include "actors/caf/consumption_tracker.hpp"
#include "actors/clients/client_note.hpp"
#include "actors/core/operation.hpp"
#include "actors/remote/remote_context.hpp"
#include "transports/join/message_stream.hpp"

namespace tutti::detail {

/// Either end of a client's connection. It greets, keeps to the window, and notices silence. The
/// other notes wait in its inbox, for callbacks of its owner. It needs the progress lock.
class client_link : public std::enable_shared_from_this<client_link> {
public:
  using bytes_ptr = std::shared_ptr<const std::string>;

  struct arrival {
    client_note note;
    /// The peer gets its credit back when this is dropped.
    credit_token credit;
  };

  /// `serve` runs as a callback when the inbox has grown, credit has come, or the link has ended.
  static std::shared_ptr<client_link> open(remote_context& context, std::unique_ptr<channel> chan,
                                           duration liveness, std::function<void()> serve);

  client_link(remote_context& context, std::unique_ptr<channel> chan, duration liveness,
              std::function<void()> serve);

  /// Closes the channel after this step. No callback follows.
  static void close(std::shared_ptr<client_link> link);

  /// The bytes are kept until they have left.
  void send(bytes_ptr note);
  void send(const client_note& note) { send(std::make_shared<const std::string>(note.encode())); }

  /// Whether a note would leave at once.
  bool has_credit() const { return unconsumed_ < client_window && !end_; }

  void serve_soon();

  /// Why it has ended, if it has. The inbox may still have notes.
  const std::optional<fault>& end() const { return end_; }
  void fail(fault why);

  std::deque<arrival> inbox;

  // -- Only in callbacks --------------------------------------------------------------------------

  /// Takes the peer's first note. It fails the link if that is no hello that suits us.
  void meet(const client_note& first);
  bool has_met() const { return types_ != nullptr; }

  /// `actors` stands in for the handles in the payload. It returns null for one that may not pass.
  tl::expected<caf::message, std::string> decode(const std::string& payload,
                                                 function_ref<actor_ptr(caf::actor_id)> actors);

  consumption_tracker& mailboxes() { return mailboxes_; }

  std::string remote_address() const { return stream_.remote_address(); }

private:
  class consumed_counter;

  void on_message(const std::string& bytes);
  void send_free(client_note::verb what, std::uint64_t number = 0);
  void flush();
  void return_credit();
  void on_tick();

  const std::shared_ptr<remote_context> context_;
  const duration liveness_;
  std::function<void()> serve_;
  message_stream stream_;
  consumption_tracker mailboxes_;
  std::unique_ptr<peer_types> types_;
  std::optional<fault> end_;
  bool is_due_ = false;

  std::deque<bytes_ptr> outbox_;
  /// The cost of what we have sent, less the credit that has come back.
  std::uint64_t unconsumed_ = 0;

  boost::intrusive_ptr<consumption_counter> consumed_;
  std::uint64_t received_ = 0;
  std::uint64_t credited_ = 0;

  /// Silence is counted in ticks, so that a pause of this process is not taken for the peer's.
  int silent_ticks_ = 0;
  timer tick_{[this] { on_tick(); }};
};

/// A message as the payload of a note.
struct encoded_message {
  std::string payload;
  /// Also after a failure.
  std::vector<actor_key> handles;
  /// Why it cannot be sent, or empty.
  std::string failure;
};

/// Any thread may call it.
encoded_message encode_for_link(remote_context& context, const message_contents& contents);

} // namespace tutti::detail
