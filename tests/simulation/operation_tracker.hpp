#pragma once

#include "support/checks.hpp"

#include <tutti/request.hpp>

#include <deque>

namespace tutti::test {

/// Counts how often each operation of one process ends.
class operation_tracker {
public:
  /// `on_end` gets the operation's `result`. `what` is a literal.
  template <class T, class F>
  void track(const char* what, request<T> pending, const F& on_end) {
    entry& mine = entries_.emplace_back(entry{what});
    ++open_;
    const auto end = [this, &mine, on_end](result<T> outcome) {
      EXPECT_EQ(++mine.ends, 1) << mine.what << " has ended again";
      --open_;
      history_ = history_ * 31 + (outcome ? 0 : static_cast<unsigned>(outcome.error().code())) +
                 entries_.size();
      on_end(std::move(outcome));
    };
    const auto fail = [end](const error& why) { end(tl::unexpected{why}); };
    if constexpr (std::is_void_v<T>)
      std::move(pending).then([end] { end({}); }, fail);
    else
      std::move(pending).then([end](T& value) { end(std::move(value)); }, fail);
  }

  bool idle() const { return open_ == 0; }
  std::size_t size() const { return entries_.size(); }

  /// A digest of how, and in what order, the operations ended.
  std::uint64_t history() const { return history_; }

  /// What has not ended.
  std::string open() const {
    std::string all;
    for (const entry& each : entries_)
      if (each.ends == 0 && all.size() < 200)
        all += std::string{" "} + each.what;
    return all;
  }

private:
  struct entry {
    const char* what;
    int ends = 0;
  };

  std::deque<entry> entries_;
  std::size_t open_ = 0;
  std::uint64_t history_ = 0;
};

} // namespace tutti::test
