#include "transports/connect/exit_monitors.hpp"

#include <algorithm>

namespace tutti::detail {

namespace {

// After a verdict that the client may have had reason to ignore.
constexpr duration pause_after_verdict = std::chrono::seconds{1};

} // namespace

/// One end of one such connection.
class watches::post final : channel_sink {
public:
  post(watches& all, process_id peer, bool dials) : all_(all), peer_(peer), dials_(dials) {}

  ~post() override {
    if (line_)
      line_->abort();
  }

  void hold(std::unique_ptr<channel> line) {
    line_ = std::move(line);
    line_->deliver_to(this);
    line_->expect_silence();
  }

  void dial(bool hung_up) {
    auto terms = all_.routes_.terms_for(peer_, [](const auto& way) { return way.may_reset(); });
    if (terms.routes.empty())
      return all_.parts_.owner.start(pause_, pause_after_verdict);
    terms.hung_up = hung_up;
    dialer_ = std::make_unique<dialer>(
        all_.parts_, all_.queue_, std::move(terms),
        dialer::hooks{
            .place = [](const transport&) { return rail_place{.purpose = call_purpose::watch}; },
            .on_made =
                [this](dialer::connection made) {
                  dialer::dispose(std::move(dialer_));
                  all_.routes_.note_success(peer_, made.via);
                  hold(std::move(made.line));
                },
            .on_failed = [this](errc code, std::string cause) { report(code, std::move(cause)); }});
    dialer_->start();
  }

  void stop() {
    pause_.stop();
    dialer::dispose(std::move(dialer_));
    if (!line_)
      return;
    line_->deliver_to(nullptr);
    line_->abort();
    all_.parts_.owner.dispose(std::move(line_));
  }

private:
  void on_frame(frame&&) override {}

  // So that it spends little memory.
  bool trusts_peer() const override { return false; }

  void on_closed(std::string cause) override {
    const close_reason why = line_->why_closed();
    stop();
    if (!dials_)
      return;
    if (why == close_reason::peer_gone)
      return report(errc::peer_died, std::move(cause));
    dial(why == close_reason::hung_up);
  }

  void report(errc code, std::string cause) {
    stop();
    all_.parts_.owner.start(pause_, pause_after_verdict);
    if (code == errc::peer_died)
      all_.user_.on_unreachable(peer_, code, "peer died (" + cause + ")");
    else if (code == errc::expelled)
      all_.user_.on_unreachable(peer_, code, std::move(cause));
  }

  watches& all_;
  process_id peer_;
  bool dials_;
  std::unique_ptr<channel> line_;
  std::unique_ptr<dialer> dialer_;
  timer pause_{[this] { dial(false); }};
};

watches::watches(const dial_context& parts, route_book& routes, shortage_queue& queue,
                 connection_manager::client& user)
    : parts_(parts), routes_(routes), queue_(queue), user_(user) {}

watches::~watches() = default;

void watches::watch(std::span<const process_id> peers) {
  wanted_.assign(peers.begin(), peers.end());
  update();
}

void watches::update() {
  remove_if(ours_, [this](process_id peer) {
    return suspended_ || std::ranges::find(wanted_, peer) == wanted_.end();
  });
  if (suspended_ ||
      std::ranges::none_of(parts_.transports, [](const auto& way) { return way->may_reset(); }))
    return;
  for (const process_id peer : wanted_)
    if (!ours_.contains(peer))
      (ours_[peer] = std::make_unique<post>(*this, peer, true))->dial(false);
}

void watches::take(process_id peer, std::unique_ptr<channel> line) {
  remove_if(theirs_, [&](process_id each) { return each == peer || parts_.peers.has_gone(each); });
  (theirs_[peer] = std::make_unique<post>(*this, peer, false))->hold(std::move(line));
}

void watches::remove_if(post_map& posts, function_ref<bool(process_id)> unwanted) {
  for (auto next = posts.begin(); next != posts.end();) {
    if (const auto each = next++; unwanted(each->first)) {
      each->second->stop();
      parts_.owner.dispose(std::move(posts.extract(each).mapped()));
    }
  }
}

void watches::suspend() {
  suspended_ = true;
  remove_if(theirs_, [](process_id) { return true; });
  update();
}

void watches::resume() {
  suspended_ = false;
  update();
}

} // namespace tutti::detail
