#pragma once

#include <map>
#include <optional>

namespace tutti::detail {

/// Restores the order of numbered messages, for the channels that can get them out of order: those
/// over several rails, and those over a fabric. Numbers rise by `Step`, and may wrap around. A
/// message that comes in its turn costs one comparison, and is never stored.
template <class Number, class Message, Number Step = 1>
class reorder_buffer {
public:
  explicit reorder_buffer(Number first = 0) : next_(first) {}

  /// The number of the message that is due.
  Number next() const { return next_; }
  void expect(Number next) { next_ = next; }

  /// If `number` is due, moves on to the next. The caller then delivers that message itself.
  bool pass(Number number) {
    if (number != next_) [[unlikely]]
      return false;
    next_ += Step;
    return true;
  }

  /// Stores a message that came early. Returns false if it replaces one with the same number.
  bool hold(Number number, Message&& early) {
    return held_.insert_or_assign(number, std::move(early)).second;
  }

  /// Takes out the message that is due, if it is stored, and moves on to the next.
  std::optional<Message> take_due() {
    auto due = held_.extract(next_);
    if (!due)
      return std::nullopt;
    next_ += Step;
    return std::move(due.mapped());
  }

  bool holds_due() const { return held_.contains(next_); }
  bool empty() const { return held_.empty(); }
  void clear() { held_.clear(); }

private:
  Number next_;
  std::map<Number, Message> held_;
};

} // namespace tutti::detail
