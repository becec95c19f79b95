#include "transports/join/join_session.hpp"

#include "transports/join/message_stream.hpp"
#include "transports/join/nat_addresses.hpp"

namespace tutti::detail {

/// A separate object, since it must outlive a handler that destroys the session.
class join_session::state {
public:
  state(poller& owner, std::unique_ptr<channel> chan, std::size_t longest, handlers user)
      : owner_(owner), user_(std::move(user)),
        stream_(std::move(chan), longest,
                {std::bind_front(&state::on_message, this), std::bind_front(&state::end, this),
                 [this](bool) { note_progress(); }}) {}

  void send(std::shared_ptr<const std::string> bytes) {
    // A peer that asks but never reads gets no more answers.
    if (stream_.unsent() < most_unsent)
      stream_.send(std::move(bytes));
  }

  void limit_silence(duration limit) {
    silence_limit_ = limit;
    note_progress();
  }

  void stop() {
    silence_limit_.reset();
    silence_.stop();
    stream_.stop();
  }

private:
  static constexpr std::size_t most_unsent = 64;

  void on_message(const std::string& bytes) {
    auto whole = join_protocol::decode(bytes);
    if (!whole)
      return end(message_stream::garbled);
    add_where_seen(*whole);
    user_.on_message(std::move(*whole));
  }

  // A process behind NAT cannot know its outer address. A rejoin request lists its sender first.
  void add_where_seen(join_protocol::message& said) const {
    auto* asked = std::get_if<join_protocol::join_request>(&said);
    auto* call = std::get_if<join_protocol::rejoin_request>(&said);
    if (record* caller = asked != nullptr  ? &asked->who
                         : call != nullptr ? &call->members.front()
                                           : nullptr)
      caller->address_record =
          with_source_address(caller->address_record, stream_.remote_address());
  }

  void end(const std::string& cause) {
    stop();
    user_.on_end(cause);
  }

  void note_progress() {
    if (silence_limit_)
      owner_.start(silence_, *silence_limit_);
  }

  poller& owner_;
  handlers user_;
  message_stream stream_;
  std::optional<duration> silence_limit_;
  timer silence_{[this] { end("it has stopped answering"); }};
};

join_session::join_session(poller& owner, std::unique_ptr<channel> chan, std::size_t longest,
                           handlers user)
    : owner_(owner),
      state_(std::make_shared<state>(owner, std::move(chan), longest, std::move(user))) {}

join_session::~join_session() {
  state_->stop();
  owner_.dispose(std::move(state_));
}

void join_session::send(const join_protocol::message& what) {
  send(std::make_shared<const std::string>(join_protocol::encode(what)));
}

void join_session::send(std::shared_ptr<const std::string> bytes) {
  state_->send(std::move(bytes));
}

void join_session::limit_silence(duration limit) {
  state_->limit_silence(limit);
}

} // namespace tutti::detail
