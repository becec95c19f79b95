#pragma once

#include <tutti/detail/request_base.hpp>

#include <array>
#include <coroutine>
#include <optional>
#include <ranges>
#include <vector>

namespace tutti {

template <class T>
class request;
class request_view;

namespace detail {

struct request_access {
  template <class T>
  static const request_base* base(const request<T>& of) {
    return &of.base_;
  }
  static const request_base* base(request_view of);
};

template <class Range>
concept request_range = requires(Range& range) { request_access::base(*range.begin()); };

} // namespace detail

/// An operation under way, which ends exactly once, with a `T` or an error.
///
/// Dropping a request that borrows memory cancels it and waits until the memory is free. Dropping
/// one that owns its buffer lets it run on. Any thread may use a request; `cancel`, `test` and
/// `ended` are also safe while another thread waits for it. A request that has outlived its node
/// and all its communicators can only be waited for, tested or dropped.
///
/// Callbacks run inside some thread's `wait` or `test`, or on a thread that polls in the
/// background, one at a time for each poller. They must not throw. One that blocks holds up the
/// others, but not the node.
template <class T>
class [[nodiscard]] request {
public:
  /// An empty request, as one is after a move or `then`.
  request() = default;
  /// For the library's own use: calls such as `send` make requests.
  explicit request(detail::request_base base) : base_(std::move(base)) {}

  /// False for an empty request.
  bool valid() const { return base_.valid(); }

  /// Whether the operation has ended. Unlike `test`, it does no work.
  bool ended() const { return base_.ended(); }

  /// Makes progress without waiting for another process. Once it returns true, `wait` returns at
  /// once. A message to or from the own rank that can end has ended at the first test.
  bool test() const { return base_.test(); }

  /// Blocks until the operation ends. Inside a callback it fails with `would_deadlock` instead.
  result<T> wait() {
    if (const error* why = base_.wait())
      return tl::unexpected{*why};
    return detail::outcome<T>::take(base_);
  }

  /// Asks for the operation to end with `cancelled`. One that is too far along ends as usual.
  void cancel() const { base_.cancel(); }

  /// The message that a receive got, once it has succeeded or has failed with `truncated`.
  const status& message() const
    requires std::is_base_of_v<status, T>
  {
    return base_.message_status();
  }

  /// After a failure, gives back the container that was moved in.
  template <class Outcome = detail::outcome<T>>
  result<typename Outcome::container> reclaim() {
    return detail::outcome<typename Outcome::container>::take(base_);
  }

  /// Calls `on_value(T&)`, or `on_value()` if `T` is void, or `on_error(const error&)` at the end.
  template <class OnValue, class OnError>
  void then(OnValue on_value, OnError on_error) && {
    std::move(base_).then(either(std::move(on_value), std::move(on_error)));
  }

  /// The same, called by the actor `self`: the callbacks run in its context, like a response.
  template <class OnValue, class OnError>
  void then(caf::scheduled_actor* self, OnValue on_value, OnError on_error) && {
    std::move(base_).then(self, either(std::move(on_value), std::move(on_error)));
  }

  /// Yields what `wait` would. The coroutine goes on as a callback does, and must not be destroyed
  /// while it is suspended here. An `actor_coroutine` goes on in its actor instead.
  auto operator co_await() && { return awaiter{std::move(*this)}; }

private:
  friend struct detail::request_access;

  struct awaiter {
    request awaited;

    bool await_ready() const { return awaited.ended(); }
    void await_suspend(std::coroutine_handle<> caller) {
      std::move(awaited.base_).then(continue_with([this, caller](request&& ended) {
        awaited = std::move(ended);
        caller.resume();
      }));
    }
    result<T> await_resume() { return awaited.wait(); }
  };

  template <class F>
  static std::unique_ptr<detail::continuation> continue_with(F function) {
    struct call final : detail::continuation {
      explicit call(F&& moved) : function(std::move(moved)) {}
      void resume(detail::request_base&& ended) noexcept override {
        function(request{std::move(ended)});
      }
      F function;
    };
    return std::make_unique<call>(std::move(function));
  }

  template <class OnValue, class OnError>
  static auto either(OnValue on_value, OnError on_error) {
    return continue_with(
        [on_value = std::move(on_value), on_error = std::move(on_error)](request&& ended) mutable {
          auto got = ended.wait();
          if (!got)
            on_error(got.error());
          else if constexpr (std::is_void_v<T>)
            on_value();
          else if constexpr (std::is_invocable_v<OnValue&, T&>)
            on_value(*got);
          else
            on_value(std::move(*got));
        });
  }

  detail::request_base base_;
};

/// Refers to a request, whatever it yields, for as long as that is not moved. A range of these lets
/// the functions below take requests of several types.
class request_view {
public:
  /// Refers to `of`, which must outlive the view.
  template <class T>
  request_view(const request<T>& of) : base_(detail::request_access::base(of)) {}

  /// See `request::valid`.
  bool valid() const { return base_->valid(); }
  /// See `request::ended`.
  bool ended() const { return base_->ended(); }
  /// See `request::test`.
  bool test() const { return base_->test(); }
  /// See `request::cancel`.
  void cancel() const { base_->cancel(); }

private:
  friend struct detail::request_access;
  const detail::request_base* base_;
};

inline const detail::request_base* detail::request_access::base(request_view of) {
  return of.base_;
}

/// Takes back the message of a tagged send that has succeeded, unless a receive or a matched probe
/// has got it. Yields whether it did. It cannot be cancelled.
inline request<bool> recall(request_view send) {
  return request<bool>{detail::request_access::base(send)->recall()};
}

/// Blocks until all of `requests` have ended, and returns the first one's error if any failed.
/// Each still gives its own result to `wait`. Empty requests are passed over.
template <detail::request_range Range>
result<void> wait_all(const Range& requests) {
  result<void> first;
  for (const auto& each : requests)
    if (each.valid())
      if (const error* why = detail::request_access::base(each)->wait(); why != nullptr && first)
        first = tl::unexpected{*why};
  return first;
}

/// The same as `wait_all` of a range, for requests of any types.
template <class... Ts>
result<void> wait_all(const request<Ts>&... requests) {
  result<void> first;
  for (auto& each : std::array{wait_all(std::span{&requests, 1})...})
    if (first)
      first = each;
  return first;
}

/// Blocks until one of `requests`, all of one node, has ended, and returns its index. Empty
/// requests are passed over, so assign `{}` to one that has been dealt with.
template <detail::request_range Range>
result<std::size_t> wait_any(const Range& requests) {
  std::vector<const detail::request_base*> bases;
  for (const auto& each : requests)
    bases.push_back(detail::request_access::base(each));
  return detail::request_base::wait_any(bases);
}

/// The same as `wait_any` of a range. The index counts the arguments.
template <class... Ts>
result<std::size_t> wait_any(const request<Ts>&... requests) {
  return detail::request_base::wait_any(std::array{detail::request_access::base(requests)...});
}

/// Makes progress without blocking, and returns whether all of `requests` have ended.
template <detail::request_range Range>
bool test_all(const Range& requests) {
  for (const auto& each : requests)
    if (!each.test())
      return false;
  return true;
}

/// Makes progress without blocking, and returns the index of one of `requests` that has ended.
template <detail::request_range Range>
std::optional<std::size_t> test_any(const Range& requests) {
  std::size_t index = 0;
  for (const auto& each : requests) {
    if (each.valid() && each.test())
      return index;
    ++index;
  }
  return std::nullopt;
}

} // namespace tutti
