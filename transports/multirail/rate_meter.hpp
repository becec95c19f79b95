#pragma once

#include "runtime/base/clock.hpp"

namespace tutti::detail::rails {

/// Measures a rail's speed: the bytes confirmed lately, over the time for which some were
/// unconfirmed. A link's nominal speed says nothing of the switches, or of other traffic.
class rate_meter {
public:
  /// In bytes a second.
  double speed() const { return seconds_ > 0 ? bytes_ / seconds_ : first_guess; }

  /// In how many seconds it would be done with `more` bytes.
  double time_for(std::size_t more) const { return static_cast<double>(queued_ + more) / speed(); }

  std::size_t queued() const { return queued_; }

  /// Whether the rail should get traffic whatever its speed seems to be, in order to measure it.
  bool on_trial(time_point now) const { return bytes_ == 0 ? queued_ < first_trial : stale(now); }

  void start(std::size_t bytes, time_point now) {
    if (stale(now))
      fade(1.0 / 16);
    if (queued_ == 0)
      since_ = now;
    queued_ += bytes;
  }

  void finish(std::size_t bytes, time_point now) {
    const double taken = std::chrono::duration<double>{now - since_}.count();
    fade(memory / (memory + taken));
    bytes_ += static_cast<double>(bytes);
    seconds_ += taken;
    queued_ -= bytes;
    since_ = now;
  }

private:
  static constexpr double first_guess = 1e6;
  static constexpr std::size_t first_trial = 512 << 10;
  /// The seconds of use after which a measurement has lost most of its weight.
  static constexpr double memory = 0.02;

  bool stale(time_point now) const {
    return queued_ == 0 && now - since_ > std::chrono::seconds{1};
  }

  void fade(double factor) {
    bytes_ *= factor;
    seconds_ *= factor;
  }

  std::size_t queued_ = 0;
  time_point since_;
  double bytes_ = 0;
  double seconds_ = 0;
};

} // namespace tutti::detail::rails
