#pragma once

#include "actors/clients/stranger_connections.hpp"
#include "actors/core/operation.hpp"
#include "runtime/base/addresses.hpp"

#include <fmt/format.h>

namespace tutti::detail {

/// Dials the members' addresses for a client, with growing pauses, until one proves the secret. It
/// needs the progress lock.
class member_finder {
public:
  struct setup {
    std::function<result<std::unique_ptr<transport>>(poller&)> open;
    /// Where the members are now. It must not block.
    std::function<resolver::resolution()> look;
    std::string secret;
    /// Decides which address is tried first, so that clients spread.
    std::uint64_t first_turn = 0;
  };

  struct listener {
    virtual ~listener() = default;
    virtual void on_found(std::unique_ptr<channel> chan) = 0;
    /// The search goes on.
    virtual void on_attempt_failed(fault why) = 0;
  };

  member_finder(poller& loop, setup given, listener& owner)
      : loop_(loop), given_(std::move(given)), owner_(owner), turn_(given_.first_turn) {}

  result<void> open() {
    return given_.open(loop_).map([this](std::unique_ptr<transport> carrier) {
      connections_ = std::make_shared<stranger_connections>(loop_, std::move(carrier),
                                                            given_.secret, attempt_limit, nullptr);
    });
  }

  /// Does nothing while a search is under way.
  void search() {
    if (connections_ && !std::exchange(is_searching_, true))
      pause();
  }

  /// A connection has been of use, so the next search begins at once.
  void note_success() { pause_ = {}; }

  void stop() {
    next_attempt_.stop();
    if (connections_)
      connections_->suspend();
    is_searching_ = true;
  }

  /// Call it after `stop`, once all channels have been disposed of.
  void close() { dispose_last(loop_, std::move(connections_)); }

private:
  static constexpr duration attempt_limit = std::chrono::seconds{3};
  static constexpr duration first_pause = std::chrono::milliseconds{10};
  static constexpr duration longest_pause = std::chrono::milliseconds{500};

  void pause() {
    loop_.start(next_attempt_,
                std::exchange(pause_, std::clamp(2 * pause_, first_pause, longest_pause)));
  }

  void attempt() {
    auto [routes, failures] = given_.look();
    if (routes.empty())
      return fail({errc::unreachable, fmt::to_string(fmt::join(failures, "; "))});
    std::ranges::rotate(routes,
                        routes.begin() + static_cast<std::ptrdiff_t>(turn_++ % routes.size()));
    connections_->dial(routes, attempt_limit, [this](result<std::unique_ptr<channel>> chan) {
      if (!chan)
        return fail({chan.error().code(), "tried " + chan.error().cause()});
      is_searching_ = false;
      owner_.on_found(std::move(*chan));
    });
  }

  void fail(fault why) {
    pause();
    owner_.on_attempt_failed(std::move(why));
  }

  poller& loop_;
  const setup given_;
  listener& owner_;
  std::shared_ptr<stranger_connections> connections_;
  std::uint64_t turn_;
  bool is_searching_ = false;
  duration pause_{};
  timer next_attempt_{[this] { attempt(); }};
};

} // namespace tutti::detail
