#pragma once

#include <tutti/buffers.hpp>
#include <tutti/error.hpp>
#include <tutti/status.hpp>

#include <atomic>
#include <memory>
#include <span>
#include <utility>

namespace caf {
class scheduled_actor;
} // namespace caf

namespace tutti::detail {

class node_context;
class request_base;

/// What a request reads of its operation without a call.
struct request_state {
  enum class phase : std::uint8_t { pending, succeeded, failed };

  status found;
  std::atomic<phase> progress{phase::pending};
};

/// Users' code that waits for a request to end.
struct continuation : pooled {
  virtual ~continuation() = default;
  virtual void resume(request_base&& ended) noexcept = 0;

  /// Whether it only passes the result to an actor, which any thread may do.
  virtual bool tells_an_actor() const { return false; }
};

/// The part of a request that does not depend on its result's type.
class request_base {
public:
  request_base() = default;
  explicit request_base(request_state* op) : word_(reinterpret_cast<std::uintptr_t>(op)) {}
  request_base(request_base&& other) noexcept : word_(std::exchange(other.word_, stateless)) {}
  request_base& operator=(request_base&& other) noexcept {
    request_base dropped{std::move(other)};
    std::swap(word_, dropped.word_);
    return *this;
  }
  ~request_base() {
    if (has_state())
      drop();
  }

  /// A request for an operation that succeeded as it was posted, and yields nothing.
  static request_base done_on(node_context& node) {
    request_base made;
    made.word_ |= reinterpret_cast<std::uintptr_t>(&node);
    return made;
  }

  bool valid() const { return word_ != stateless; }
  bool ended() const { return !has_state() || progress() != request_state::phase::pending; }
  bool succeeded() const {
    return has_state() ? progress() == request_state::phase::succeeded : valid();
  }
  bool test() const;
  void cancel() const;
  request_base recall() const;

  /// Waits for the end. Returns the error if there is one, else null.
  const error* wait() const { return succeeded() ? nullptr : block(); }

  /// `wait_any` for this request and one other, both valid. Returns whether this one has ended.
  bool wait_unless(const request_base& other) const;

  const status& message_status() const { return state()->found; }

  /// The container that was moved in, once the request has ended, and only once.
  std::unique_ptr<holder> take_holder() const;

  void then(std::unique_ptr<continuation> next) &&;
  void then(caf::scheduled_actor* self, std::unique_ptr<continuation> next) &&;

  static result<std::size_t> wait_any(std::span<const request_base* const> requests);

private:
  /// Set in `word_` if that is the address of a node, or null, and not that of a state.
  static constexpr std::uintptr_t stateless = 1;

  bool has_state() const { return __builtin_expect((word_ & stateless) == 0, true); }
  request_state* state() const { return reinterpret_cast<request_state*>(word_); }
  node_context& node() const;
  request_state::phase progress() const {
    return state()->progress.load(std::memory_order_acquire);
  }
  const error* block() const;
  void drop() noexcept;

  std::uintptr_t word_ = stateless;
};

error already_handed_back();

/// Makes the result of a request that succeeded. In general that is the container it was given.
template <class T>
struct outcome {
  using container = T;

  static result<T> take(const request_base& request) {
    const auto kept = request.take_holder();
    if (!kept)
      return tl::unexpected{already_handed_back()};
    return std::move(static_cast<holder_of<T>&>(*kept).value);
  }
};

template <>
struct outcome<void> {
  static result<void> take(const request_base&) { return {}; }
};

template <>
struct outcome<status> {
  static result<status> take(const request_base& request) { return request.message_status(); }
};

template <class Container>
struct outcome<received<Container>> {
  using container = Container;

  static result<received<Container>> take(const request_base& request) {
    auto data = outcome<Container>::take(request);
    if (!data)
      return tl::unexpected{data.error()};
    return received<Container>{request.message_status(), std::move(*data)};
  }
};

/// What a receive into `Buffer` yields.
template <class Buffer>
using received_t = std::conditional_t<owned<Buffer>, received<Buffer>, status>;

} // namespace tutti::detail
