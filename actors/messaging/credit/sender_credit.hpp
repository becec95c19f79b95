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
    left_.eager_bytes += returned.eager_bytes;
    left_.requests += returned.requests;
    granted_ += returned.eager_bytes;
  }

  /// The cost of all eager messages so far.
  std::uint64_t eager_spent() const { return granted_ - left_.eager_bytes; }

private:
  credit left_;
  std::uint64_t granted_;
};

} // namespace tutti::detail
