#include "transports/join/join_session.hpp"

#include "transports/join/nat_addresses.hpp"

#include <algorithm>
#include <deque>

namespace tutti::detail {

/// A separate object, since it must outlive a handler that destroys the session.
class join_session::state final : channel_sink {
public:
  state(poller& owner, std::unique_ptr<channel> chan, std::size_t longest, handlers user)
      : owner_(owner), channel_(std::move(chan)), longest_(longest), user_(std::move(user)) {
    channel_->deliver_to(this);
  }

  void send(std::shared_ptr<const std::string> bytes) {
    // A peer that asks but never reads gets no more answers.
    if (outgoing_.size() == most_unsent)
      return;
    outgoing_.push_back(std::move(bytes));
    if (outgoing_.size() == 1)
      on_room();
  }

  void limit_silence(duration limit) {
    silence_limit_ = limit;
    note_progress();
  }

  void stop() {
    silence_limit_.reset();
    silence_.stop();
    channel_->deliver_to(nullptr);
  }

private:
  static constexpr std::size_t most_unsent = 64;

  void on_room() override {
    while (!outgoing_.empty()) {
      const auto whole = std::as_bytes(std::span{*outgoing_.front()});
      const auto piece = whole.subspan(sent_, std::min(whole.size() - sent_, least_max_packed));
      const frame_header header{.kind = join_protocol::frame_kind, .word = whole.size()};
      if (channel_->send_packed(header, piece.size(), copy_of(piece)) > send_status::posted)
        return;
      note_progress();
      sent_ += piece.size();
      if (sent_ == whole.size()) {
        sent_ = 0;
        outgoing_.pop_front();
      }
    }
  }

  void on_frame(frame&& arrived) override {
    const auto piece = arrived.payload();
    const std::uint64_t size = arrived.header().word;
    if (arrived.header().kind != join_protocol::frame_kind || size > longest_ || piece.empty() ||
        incoming_.size() + piece.size() > size)
      return on_closed(garbled);
    note_progress();
    incoming_.append(reinterpret_cast<const char*>(piece.data()), piece.size());
    if (incoming_.size() < size)
      return;
    auto whole = join_protocol::decode(std::exchange(incoming_, {}));
    if (!whole)
      return on_closed(garbled);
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
          with_source_address(caller->address_record, channel_->remote_address());
  }

  void on_closed(std::string cause) override {
    stop();
    user_.on_end(cause);
  }

  void note_progress() {
    if (silence_limit_)
      owner_.start(silence_, *silence_limit_);
  }

  static constexpr const char* garbled = "it sent what makes no sense";

  poller& owner_;
  std::unique_ptr<channel> channel_;
  std::size_t longest_;
  handlers user_;
  std::string incoming_;
  std::deque<std::shared_ptr<const std::string>> outgoing_;
  std::size_t sent_ = 0;
  std::optional<duration> silence_limit_;
  timer silence_{[this] { on_closed("it has stopped answering"); }};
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
