#pragma once

#include <chrono>

namespace tutti::detail {

using duration = std::chrono::nanoseconds;
using time_point = std::chrono::steady_clock::time_point;

/// Where a poller reads the time.
class clock {
public:
  virtual ~clock() = default;
  virtual time_point now() const = 0;
};

class real_clock final : public clock {
public:
  time_point now() const override { return std::chrono::steady_clock::now(); }
};

/// Virtual time, for a simulation on one thread.
class manual_clock final : public clock {
public:
  time_point now() const override { return now_; }
  void advance(duration by) { now_ += by; }

private:
  time_point now_;
};

} // namespace tutti::detail
