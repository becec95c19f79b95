#pragma once

#include "transports/connect/connection_manager.hpp"
#include "transports/dial/dialer_factory.hpp"

#include <algorithm>

namespace tutti::detail {

/// Detects the exit of peers through idle connections (`connection_manager::watch`), and holds
/// those by which peers monitor this process. Only an exit closes one in order; all else resets it.
class exit_monitors {
public:
  exit_monitors(const dial_context& context, dialer_factory& dialers,
                connection_manager::client& user)
      : context_(context), dialers_(dialers), user_(user) {}

  void watch(std::span<const process_id> peers) {
    wanted_.assign(peers.begin(), peers.end());
    update();
  }

  /// Keeps a connection that `peer` has dialed.
  void take(process_id peer, std::unique_ptr<channel> chan) {
    remove_if(theirs_,
              [&](process_id each) { return each == peer || context_.peers.has_gone(each); });
    (theirs_[peer] = std::make_unique<monitor>(*this, peer, false))->hold(std::move(chan));
  }

  void suspend() {
    suspended_ = true;
    remove_if(theirs_, [](process_id) { return true; });
    update();
  }

  void resume() {
    suspended_ = false;
    update();
  }

private:
  // The pause before monitoring again after a reported failure, which the client may have ignored.
  static constexpr duration pause_after_failure = std::chrono::seconds{1};

  /// Either end of one idle connection.
  class monitor final : channel_sink {
  public:
    monitor(exit_monitors& all, process_id peer, bool dials)
        : all_(all), peer_(peer), dials_(dials) {}

    ~monitor() override {
      if (channel_)
        channel_->abort();
    }

    void hold(std::unique_ptr<channel> chan) {
      channel_ = std::move(chan);
      channel_->deliver_to(this);
      channel_->expect_silence();
    }

    void dial(bool hung_up) {
      auto plan =
          all_.dialers_.plan_for(peer_, [](const auto& carrier) { return carrier.may_reset(); });
      if (plan.routes.empty())
        return all_.context_.owner.start(pause_, pause_after_failure);
      plan.hung_up = hung_up;
      dialer_ = all_.dialers_.make(
          std::move(plan),
          {.place = [](const transport&) { return rail_place{.purpose = call_purpose::watch}; },
           .on_made =
               [this](dialer::connection made) {
                 dialer::dispose(std::move(dialer_));
                 all_.dialers_.note_success(peer_, made.via);
                 hold(std::move(made.chan));
               },
           .on_failed = [this](errc code, std::string cause) { report(code, std::move(cause)); }});
      dialer_->start();
    }

    void stop() {
      pause_.stop();
      dialer::dispose(std::move(dialer_));
      if (!channel_)
        return;
      channel_->deliver_to(nullptr);
      channel_->abort();
      all_.context_.owner.dispose(std::move(channel_));
    }

  private:
    void on_frame(frame&&) override {}

    // An untrusted channel keeps its buffers small.
    bool trusts_peer() const override { return false; }

    void on_closed(std::string cause) override {
      const close_reason why = channel_->why_closed();
      stop();
      if (!dials_)
        return;
      if (why == close_reason::peer_gone)
        return report(errc::peer_died, std::move(cause));
      dial(why == close_reason::hung_up);
    }

    void report(errc code, std::string cause) {
      stop();
      all_.context_.owner.start(pause_, pause_after_failure);
      if (code == errc::peer_died)
        all_.user_.on_unreachable(peer_, code, "peer died (" + cause + ")");
      else if (code == errc::expelled)
        all_.user_.on_unreachable(peer_, code, std::move(cause));
    }

    exit_monitors& all_;
    process_id peer_;
    bool dials_;
    std::unique_ptr<channel> channel_;
    std::unique_ptr<dialer> dialer_;
    timer pause_{[this] { dial(false); }};
  };

  using monitor_map = std::map<process_id, std::unique_ptr<monitor>>;

  void update() {
    remove_if(ours_, [this](process_id peer) {
      return suspended_ || std::ranges::find(wanted_, peer) == wanted_.end();
    });
    if (suspended_ || std::ranges::none_of(context_.transports, [](const auto& carrier) {
          return carrier->may_reset();
        }))
      return;
    for (const process_id peer : wanted_)
      if (!ours_.contains(peer))
        (ours_[peer] = std::make_unique<monitor>(*this, peer, true))->dial(false);
  }

  void remove_if(monitor_map& monitors, function_ref<bool(process_id)> unwanted) {
    for (auto next = monitors.begin(); next != monitors.end();) {
      if (const auto each = next++; unwanted(each->first)) {
        each->second->stop();
        context_.owner.dispose(std::move(monitors.extract(each).mapped()));
      }
    }
  }

  const dial_context& context_;
  dialer_factory& dialers_;
  connection_manager::client& user_;
  std::vector<process_id> wanted_;
  bool suspended_ = false;
  monitor_map ours_;
  monitor_map theirs_;
};

} // namespace tutti::detail
