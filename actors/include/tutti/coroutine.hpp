#pragma once

// Coroutines that run as part of an actor.

#include <tutti/request.hpp>

#include <caf/expected.hpp>
#include <caf/scheduled_actor.hpp>

#include <coroutine>
#include <optional>

namespace tutti {

namespace detail {

/// Owns a suspended coroutine. It is shared by the handlers that would resume it, so the coroutine
/// is destroyed with them if its actor exits first.
class suspended_coroutine {
public:
  explicit suspended_coroutine(std::coroutine_handle<> frame) : frame_(frame) {}
  suspended_coroutine(const suspended_coroutine&) = delete;
  ~suspended_coroutine() {
    if (frame_)
      frame_.destroy();
  }

  void resume() { std::exchange(frame_, nullptr).resume(); }

private:
  std::coroutine_handle<> frame_;
};

/// Awaits a `Result` of `Value`. `Start` is called with the handlers of the value and of an
/// `Error`.
template <class Result, class Value, class Error, class Start>
class actor_awaiter {
public:
  explicit actor_awaiter(Start start) : start_(std::move(start)) {}

  bool await_ready() const { return false; }

  void await_suspend(std::coroutine_handle<> caller) {
    const auto finish = [this, frame = std::make_shared<suspended_coroutine>(caller)](Result got) {
      got_.emplace(std::move(got));
      frame->resume();
    };
    const auto on_error = [finish](const Error& why) {
      if constexpr (std::is_same_v<Error, error>)
        finish(tl::unexpected{why});
      else
        finish(why);
    };
    if constexpr (std::is_void_v<Value>)
      start_([finish] { finish(Result{}); }, on_error);
    else
      start_([finish](Value& got) { finish(std::move(got)); }, on_error);
  }

  Result await_resume() { return std::move(*got_); }

private:
  Start start_;
  std::optional<Result> got_;
};

template <class Result, class Value, class Error, class Start>
auto await_in_actor(Start start) {
  return actor_awaiter<Result, Value, Error, Start>{std::move(start)};
}

} // namespace detail

/// The return type of a coroutine that runs as part of an event-based actor. That actor is the
/// object whose method this is, or else the first parameter that points to an actor, and only it
/// may call the coroutine.
///
/// After a `co_await` of a `request` or of a `response_to`, the coroutine goes on in its actor, as
/// a response handler would. The actor handles other messages meanwhile. If it exits, the coroutine
/// is destroyed where it waits. An exception that leaves the coroutine ends the actor.
class actor_coroutine {
public:
  /// What the compiler uses.
  class promise_type {
  public:
    /// Finds the actor among the coroutine's parameters.
    template <class... Parameters>
    explicit promise_type(Parameters&... parameters) : self_(actor_among(parameters...)) {}

    /// The coroutine owns itself.
    actor_coroutine get_return_object() const { return {}; }
    /// It starts at once.
    std::suspend_never initial_suspend() const noexcept { return {}; }
    /// It frees itself at its end.
    std::suspend_never final_suspend() const noexcept { return {}; }
    /// It yields nothing.
    void return_void() const {}

    /// Ends the actor with `caf::sec::runtime_error`.
    void unhandled_exception() const {
      try {
        throw;
      } catch (const std::exception& thrown) {
        self_->quit(caf::make_error(caf::sec::runtime_error, std::string{thrown.what()}));
      } catch (...) {
        self_->quit(caf::make_error(caf::sec::runtime_error));
      }
    }

    /// Awaiting a request yields what its `wait` would.
    template <class T>
    auto await_transform(request<T>&& awaited) const {
      return detail::await_in_actor<result<T>, T, error>(
          [self = self_, awaited = std::move(awaited)](auto on_value, auto on_error) mutable {
            std::move(awaited).then(self, std::move(on_value), std::move(on_error));
          });
    }

    /// Takes what `response_to` makes. Nothing else can be awaited, as it would not come back to
    /// the actor.
    template <class... Ts>
    auto await_transform(detail::actor_awaiter<Ts...>&& awaited) const {
      return std::move(awaited);
    }

  private:
    template <class First, class... Rest>
    static caf::scheduled_actor* actor_among(First& first, Rest&... rest) {
      if constexpr (std::is_convertible_v<First*, caf::scheduled_actor*>) {
        return &first;
      } else if constexpr (std::is_convertible_v<First&, caf::scheduled_actor*>) {
        return first;
      } else {
        static_assert(sizeof...(Rest) > 0, "an actor_coroutine needs its actor as a parameter");
        return actor_among(rest...);
      }
    }

    caf::scheduled_actor* self_;
  };
};

/// Lets an `actor_coroutine` await what `self->request(...)` returns. It yields a
/// `caf::expected<T>`.
template <class T = void, class Handle>
auto response_to(Handle pending) {
  return detail::await_in_actor<caf::expected<T>, T, caf::error>(
      [pending = std::move(pending)](auto on_value, auto on_error) mutable {
        std::move(pending).then(std::move(on_value), std::move(on_error));
      });
}

} // namespace tutti
