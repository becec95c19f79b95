#pragma once

#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <boost/smart_ptr/intrusive_ref_counter.hpp>

#include <atomic>
#include <cstdint>

namespace tutti::detail {

/// Adds up what one actor has consumed of one peer's messages. Any thread may add to it.
class consumption_counter : public boost::intrusive_ref_counter<consumption_counter> {
public:
  virtual ~consumption_counter() = default;

  std::uint64_t consumed() const { return consumed_.load(); }

  void add(std::uint64_t cost) {
    if ((consumed_ += cost) >= threshold_.load()) [[unlikely]]
      notify_once();
  }

  /// Has `on_threshold` called once, when `consumed` reaches `total`.
  void set_threshold(std::uint64_t total) {
    threshold_ = total;
    if (consumed() >= total)
      notify_once();
  }

protected:
  virtual void on_threshold() = 0;

private:
  static constexpr std::uint64_t never = ~std::uint64_t{0};

  void notify_once() {
    if (threshold_.exchange(never) != never)
      on_threshold();
  }

  std::atomic<std::uint64_t> consumed_{0};
  std::atomic<std::uint64_t> threshold_{never};
};

/// Accompanies a delivered message, and counts it as consumed when the token is destroyed.
class credit_token {
public:
  credit_token() = default;
  credit_token(consumption_counter& counter, std::uint64_t cost)
      : counter_(&counter), cost_(cost) {}
  credit_token(credit_token&&) noexcept = default;
  credit_token& operator=(credit_token&& other) noexcept {
    std::swap(counter_, other.counter_);
    std::swap(cost_, other.cost_);
    return *this;
  }
  ~credit_token() {
    if (counter_)
      counter_->add(cost_);
  }

  explicit operator bool() const { return counter_ != nullptr; }

private:
  boost::intrusive_ptr<consumption_counter> counter_;
  std::uint64_t cost_ = 0;
};

} // namespace tutti::detail
