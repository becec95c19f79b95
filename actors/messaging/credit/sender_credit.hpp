#pragma once

#include "actors/messaging/credit/credit.hpp"

namespace tutti::detail {

/// The sender's side of flow control: the credit that is left for one peer and traffic class.
class sender_credit {
public:
  explicit sender_credit(credit initial) : left_(initial), granted_(initial.eager_bytes) {}

  bool covers_eager(std::uint64_t size) const {
    return credit::eager_cost(size) <= left_.eager_bytes;
  }
  void spend_eager(std::uint64_t size) { left_.eager_bytes -= credit::eager_cost(size); }

  bool covers_request() const { return left_.requests != 0; }
  void spend_request() { --left_.requests; }

  /// Adds what the receiver has returned in a `credit` frame.
  void add(credit returned) {
    least_left_ = least_left_.at_most(left_);
    left_ += returned;
    granted_ += returned.eager_bytes;
  }

  /// Returns whether to send a `borrow` frame. Only one is open at a time.
  bool ask_for_loan() {
    const bool asks = loan_ == loan_state::none;
    if (asks)
      loan_ = loan_state::asked;
    return asks;
  }

  /// A loan of nothing is a refusal. The receiver then lends unasked, once it has room.
  void on_loan(credit lent) {
    loan_ = lent.bytes() == 0 ? loan_state::refused : loan_state::none;
    borrowed_ += lent;
    add(lent);
  }

  bool awaits_loan() const { return loan_ == loan_state::asked; }
  bool was_refused() const { return loan_ == loan_state::refused; }
  bool has_loan() const { return borrowed_.bytes() != 0; }

  /// Gives up the borrowed credit that has lain unused since the last call.
  credit take_unused() {
    const credit unused = borrowed_.at_most(least_left_).at_most(left_);
    borrowed_ -= unused;
    least_left_ = left_ -= unused;
    granted_ -= unused.eager_bytes;
    return unused;
  }

  /// The cost of all eager messages so far.
  std::uint64_t eager_spent() const { return granted_ - left_.eager_bytes; }

private:
  enum class loan_state : std::uint8_t { none, asked, refused };

  credit left_;
  std::uint64_t granted_;
  credit borrowed_;
  credit least_left_;
  loan_state loan_ = loan_state::none;
};

} // namespace tutti::detail
