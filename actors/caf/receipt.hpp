#pragma once

#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <boost/smart_ptr/intrusive_ref_counter.hpp>

#include <atomic>
#include <cstdint>

namespace tutti::detail {

/// Adds up what one actor has consumed of one peer's messages. Any thread may add to it.
class meter : public boost::intrusive_ref_counter<meter> {
public:
  virtual ~meter() = default;

  std::uint64_t consumed() const { return consumed_.load(); }

  void add(std::uint64_t cost) {
    if ((consumed_ += cost) >= alarm_at_.load()) [[unlikely]]
      ring_once();
  }

  /// Has `ring` called once, when `consumed` reaches `total`.
  void set_alarm(std::uint64_t total) {
    alarm_at_ = total;
    if (consumed() >= total)
      ring_once();
  }

protected:
  virtual void ring() = 0;

private:
  static constexpr std::uint64_t never = ~std::uint64_t{0};

  void ring_once() {
    if (alarm_at_.exchange(never) != never)
      ring();
  }

  std::atomic<std::uint64_t> consumed_{0};
  std::atomic<std::uint64_t> alarm_at_{never};
};

/// Counts a message as consumed when it is destroyed.
class receipt {
public:
  receipt() = default;
  receipt(meter& counter, std::uint64_t cost) : meter_(&counter), cost_(cost) {}
  receipt(receipt&&) noexcept = default;
  receipt& operator=(receipt&& other) noexcept {
    std::swap(meter_, other.meter_);
    std::swap(cost_, other.cost_);
    return *this;
  }
  ~receipt() {
    if (meter_)
      meter_->add(cost_);
  }

  explicit operator bool() const { return meter_ != nullptr; }

private:
  boost::intrusive_ptr<meter> meter_;
  std::uint64_t cost_ = 0;
};

} // namespace tutti::detail
