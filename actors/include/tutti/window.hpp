#pragma once

// One-sided access: a process opens memory to others, which then read and write it while its own
// code does something else.

#include <tutti/detail/update.hpp>
#include <tutti/node.hpp>
#include <tutti/window_key.hpp>

namespace tutti {

namespace detail {
class remote_window_actor;
struct remote_window_handle_state;
struct window_handle_state;
} // namespace detail

/// In place of a reducer: the operand replaces the element.
inline constexpr detail::built_in_update<detail::update_kind::replace> replace;
/// In place of a reducer: the element stays as it is, which makes an atomic read.
inline constexpr detail::built_in_update<detail::update_kind::no_op> no_op;

/// In place of a reducer, where the elements' type is known only at run time. The buffers of such
/// an access may be of any type.
class element_update {
public:
  /// Nothing if `how` is a function of the user's, which the window's process does not have.
  static std::optional<element_update> of(const reducer<void>& how) {
    const detail::reduction& bound = how.bound;
    if (bound.is_users())
      return {};
    return element_update{bound.reducer_code(), bound.type_code(), bound.element_size()};
  }

  /// `replace` or `no_op` for elements of 1 to 32 bytes. Any other size fails the access.
  template <detail::update_kind Kind>
  element_update(detail::built_in_update<Kind>, std::size_t element_size)
      : element_update(static_cast<std::uint8_t>(Kind), detail::other_type_code, element_size) {}

private:
  friend class remote_window;

  element_update(std::uint8_t code, std::uint8_t type_code, std::size_t size)
      : how_{code, type_code, static_cast<std::uint8_t>(size <= UINT8_MAX ? size : 0)} {}

  detail::update how_;
};

/// Takes the notices for `window::on_notice`. It runs as a request's callback does.
using notice_handler = std::function<void(const put_notice& notice)>;

/// Memory of this process that any process of the job can access, given the key. It is a handle:
/// copies mean the same window, and any thread or actor may use it. Dropping the last copy
/// withdraws the key, and waits for that if the memory is borrowed.
class window {
public:
  /// New memory, filled with zeros and aligned to a page. The processes of this host map it, which
  /// is by far the quickest way. It lasts as long as the handle.
  static result<window> allocate(const node& home, byte_count size);

  /// Registers `memory`, which stays borrowed until the key has been withdrawn.
  template <class Range>
  static result<window> expose(const node& home, Range&& memory) {
    static_assert(!detail::owned<Range>, "tutti: a window borrows its memory, and this temporary "
                                         "would be gone; pass a variable, or use window::allocate");
    static_assert(detail::writable<Range>, "tutti: a window's memory must not be const");
    static_assert(detail::flawed<Range> || std::ranges::range<Range>,
                  "tutti: a window's memory has no layout");
    return expose_bytes(home, detail::untyped(std::forward<Range>(memory)).bytes);
  }

  /// What another process needs to make a `remote_window` for this one.
  window_key key() const;
  /// The window's memory.
  std::span<std::byte> bytes() const;

  /// The memory as objects of type `T`.
  template <class T>
    requires std::is_trivially_copyable_v<T>
  std::span<T> as() const {
    const auto all = bytes();
    return {reinterpret_cast<T*>(all.data()), all.size() / sizeof(T)};
  }

  /// Has `handler` called for each `put_with_notice` from now on. It replaces the last handler or
  /// subscriber, and is kept until the key is withdrawn. With neither, notices are dropped.
  void on_notice(notice_handler handler) const;
  /// Like `on_notice`, but sends `actor` a `put_notice` message for each.
  void subscribe(const caf::actor& actor) const;

  /// Ends when no access can touch the memory any more, and all later ones fail with `withdrawn`.
  /// It waits for each process that has used the key to answer or to be declared dead, so it has no
  /// deadline, and it never fails.
  request<void> withdraw() const;

  /// The window's actor, which answers like `node::pool_actor`. Null once the node stops.
  caf::actor actor() const;

private:
  explicit window(std::shared_ptr<const detail::window_handle_state> held)
      : held_(std::move(held)) {}

  static result<window> expose_bytes(const node& home, std::span<std::byte> memory);

  std::shared_ptr<const detail::window_handle_state> held_;
};

/// The bytes of a window that an access is aimed at: as many as its buffer has from an offset on,
/// or those that a layout selects from there. Write it in the call, as `64` or `{64, shape}`.
class window_place {
public:
  /// Consecutive bytes, from `offset` bytes after the window's start.
  constexpr window_place(std::uint64_t offset) : offset_(offset) {}
  /// The bytes that `shape` selects from `offset` on. It refers to `shape`, and does not copy it.
  constexpr window_place(std::uint64_t offset, const layout& shape)
      : offset_(offset), shape_(&shape) {}

  /// In bytes from the window's start.
  constexpr std::uint64_t offset() const { return offset_; }

  /// The layout, or null for consecutive bytes.
  constexpr const layout* shape() const { return shape_; }

private:
  std::uint64_t offset_;
  const layout* shape_ = nullptr;
};

/// A process's way into a window, its own included. It is a handle like `window`. No method blocks.
/// `buffers.hpp` lists the forms that a buffer can take.
///
/// Puts and gets are in no order unless a `flush` stands between them. Atomic accesses through one
/// handle take effect in the order posted. One that ends at its deadline may still take effect.
class remote_window {
public:
  /// Nothing is sent before the first access, which fails if `key` names no window.
  remote_window(const node& ours, window_key key);

  /// The key that this handle was made with.
  window_key key() const;

  /// Writes `data` into the window. Ends when `data` may be reused.
  template <detail::readable Buffer>
  request<detail::handed_back_t<Buffer>> put(window_place to, Buffer&& data,
                                             deadline limit = {}) const {
    return start<Buffer>(verb::put, to, std::forward<Buffer>(data), limit);
  }

  /// Like `put`, but ends when the data is in the window.
  template <detail::readable Buffer>
  request<detail::handed_back_t<Buffer>> put_synchronous(window_place to, Buffer&& data,
                                                         deadline limit = {}) const {
    return start<Buffer>(verb::synchronous_put, to, std::forward<Buffer>(data), limit);
  }

  /// Like `put`. The window's owner gets a `put_notice` with `value` once this put, and every
  /// earlier one through this handle, is in the window.
  template <detail::readable Buffer>
  request<detail::handed_back_t<Buffer>>
  put_with_notice(window_place to, Buffer&& data, std::uint64_t value, deadline limit = {}) const {
    return request<detail::handed_back_t<Buffer>>{
        start_notifying(to, detail::untyped(std::forward<Buffer>(data)), value, limit)};
  }

  /// Reads from the window. Ends when the data is in `into`.
  template <detail::writable Buffer>
  request<detail::handed_back_t<Buffer>> get(window_place from, Buffer&& into,
                                             deadline limit = {}) const {
    return start<Buffer>(verb::get, from, std::forward<Buffer>(into), limit);
  }

  /// Ends when every earlier access through this handle has taken effect. Later ones wait for it.
  request<void> flush(deadline limit = {}) const;

  /// Yields the window's memory for plain loads and stores, or fails with `unreachable` if this
  /// process cannot map it. It lasts as long as this handle, or if the window is this process's
  /// own, as long as that window's memory.
  request<std::span<std::byte>> map(deadline limit = {}) const;

  /// Says whether the owner will be waiting in Tutti by the time that accesses must end. Its poller
  /// then serves small puts and gets, which is quicker than having the kernel copy each.
  void expect_polling_owner(bool polls = true) const;

  /// Whether this handle has heard that its key was withdrawn. One that has made an access hears
  /// so before the owner's `withdraw` ends.
  bool withdrawn() const;

  // -- Atomic access. Each element changes atomically against all other atomic accesses to that ---
  // -- element of the window. `how` is a built-in reducer, `replace` or `no_op`. ------------------

  /// Combines each element of the window with one of `operands`. Ends when they may be reused.
  template <detail::readable Buffer, detail::update_with<Buffer> How>
  request<detail::handed_back_t<Buffer>> accumulate(window_place at, Buffer&& operands, How,
                                                    deadline limit = {}) const {
    return request<detail::handed_back_t<Buffer>>{
        start_update(at, detail::update_of<detail::element_t<Buffer>>(How::kind),
                     detail::untyped(std::forward<Buffer>(operands)), nullptr, limit)};
  }

  /// Like `accumulate`, and fills `before` with the elements as they were. With `no_op`, `operands`
  /// is not looked at. If `before` was moved in, it is handed back.
  template <detail::readable Operands, detail::writable Buffer, detail::update_with<Buffer> How>
    requires detail::operands_for<Operands, Buffer>
  request<detail::handed_back_t<Buffer>> fetch_and_accumulate(window_place at, Operands&& operands,
                                                              Buffer&& before, How,
                                                              deadline limit = {}) const {
    auto old = detail::untyped(std::forward<Buffer>(before));
    return request<detail::handed_back_t<Buffer>>{
        start_update(at, detail::update_of<detail::element_t<Buffer>>(How::kind),
                     detail::untyped(std::forward<Operands>(operands)), &old, limit)};
  }

  /// `accumulate` for elements whose type is known only at run time.
  template <detail::readable Buffer>
  request<detail::handed_back_t<Buffer>> accumulate(window_place at, Buffer&& operands,
                                                    element_update how, deadline limit = {}) const {
    return request<detail::handed_back_t<Buffer>>{start_update(
        at, how.how_, detail::untyped(std::forward<Buffer>(operands)), nullptr, limit)};
  }

  /// `fetch_and_accumulate` for elements whose type is known only at run time.
  template <detail::readable Operands, detail::writable Buffer>
  request<detail::handed_back_t<Buffer>> fetch_and_accumulate(window_place at, Operands&& operands,
                                                              Buffer&& before, element_update how,
                                                              deadline limit = {}) const {
    auto old = detail::untyped(std::forward<Buffer>(before));
    return request<detail::handed_back_t<Buffer>>{
        start_update(at, how.how_, detail::untyped(std::forward<Operands>(operands)), &old, limit)};
  }

  /// Combines one element with `operand`, and yields it as it was.
  template <class T, detail::update_for<T> How>
  request<T> fetch_and_op(std::uint64_t offset, T operand, How, deadline limit = {}) const {
    return fetch_one(offset, detail::update_of<T>(How::kind), std::array{operand}, limit);
  }

  /// Replaces one element with `desired` if it has the bytes of `expected`, and yields it as it
  /// was.
  template <detail::atomic_element T>
  request<T> compare_and_swap(std::uint64_t offset, T expected, T desired,
                              deadline limit = {}) const {
    return fetch_one(offset, detail::update_of<T>(detail::update_kind::compare_and_swap),
                     std::array{expected, desired}, limit);
  }

  /// The actor behind this handle, which answers like `node::pool_actor`. Null once the node stops.
  caf::actor actor() const;

private:
  enum class verb : std::uint8_t { put, synchronous_put, get };

  template <class Buffer>
  request<detail::handed_back_t<Buffer>> start(verb what, window_place at, Buffer&& data,
                                               deadline limit) const {
    auto lent = detail::untyped(std::forward<Buffer>(data));
    if (at.shape() == nullptr && lent.shape == nullptr && !detail::owned<Buffer>)
      return request<detail::handed_back_t<Buffer>>{
          start_borrowing(what, at.offset(), lent.bytes, limit)};
    return request<detail::handed_back_t<Buffer>>{
        at.shape() == nullptr ? start_plain(what, at.offset(), std::move(lent), limit)
                              : start_shaped(what, at, std::move(lent), limit)};
  }

  template <class T, std::size_t Count>
  request<T> fetch_one(std::uint64_t offset, detail::update how,
                       const std::array<T, Count>& operands, deadline limit) const {
    auto before = std::make_unique<detail::holder_of<T>>(T{operands[0]});
    const auto bytes = std::as_writable_bytes(std::span{&before->value, 1});
    return request<T>{start_fetch(offset, how, std::as_bytes(std::span{operands}),
                                  {bytes, nullptr, std::move(before)}, limit)};
  }

  detail::request_base start_plain(verb what, std::uint64_t offset, detail::untyped_buffer&& data,
                                   deadline limit) const;
  detail::request_base start_borrowing(verb what, std::uint64_t offset, std::span<std::byte> data,
                                       deadline limit) const;
  detail::request_base start_shaped(verb what, window_place at, detail::untyped_buffer&& data,
                                    deadline limit) const;
  detail::request_base start_notifying(window_place to, detail::untyped_buffer&& data,
                                       std::uint64_t value, deadline limit) const;
  detail::request_base start_update(window_place at, detail::update how,
                                    detail::untyped_buffer&& operands,
                                    detail::untyped_buffer* before, deadline limit) const;
  detail::request_base start_fetch(std::uint64_t offset, detail::update how,
                                   std::span<const std::byte> operands,
                                   detail::untyped_buffer&& before, deadline limit) const;

  std::shared_ptr<const detail::remote_window_handle_state> held_;
  detail::remote_window_actor* actor_;
};

} // namespace tutti
