#pragma once

#include "runtime/progress/poller.hpp"
#include "transports/interface/channel.hpp"

#include <deque>
#include <memory>

namespace tutti::detail {

/// Carries messages of any size over a stranger's channel. Within a step, `stop` it and leave its
/// destruction to `poller::dispose`. What has not left by then is lost.
class message_stream final : channel_sink {
public:
  struct handlers {
    std::function<void(std::string)> on_message;
    /// The channel has closed, or sent something invalid. No callback follows.
    std::function<void(const std::string& cause)> on_end;
    /// A part of a message has arrived, or else has left.
    std::function<void(bool arrived)> on_progress;
  };

  static constexpr const char* garbled = "it sent what makes no sense";

  /// `longest` limits the messages that come in.
  message_stream(std::unique_ptr<channel> chan, std::size_t longest, handlers user)
      : channel_(std::move(chan)), longest_(longest), user_(std::move(user)) {
    channel_->deliver_to(this);
  }

  void send(std::shared_ptr<const std::string> bytes);
  std::size_t unsent() const { return outgoing_.size(); }

  /// No callback follows.
  void stop() { channel_->deliver_to(nullptr); }

  std::string remote_address() const { return channel_->remote_address(); }

private:
  void on_room() override;
  void on_frame(frame&& arrived) override;
  void on_closed(std::string cause) override;

  std::unique_ptr<channel> channel_;
  std::size_t longest_;
  handlers user_;
  std::string incoming_;
  std::deque<std::shared_ptr<const std::string>> outgoing_;
  std::size_t sent_ = 0;
};

} // namespace tutti::detail
