#pragma once

// The objects behind `MPI_Request`, and the blocking, nonblocking and persistent ways to run an
// operation. One thread at a time may use a request.

#include "apps/mpi/requests/operation.hpp"
#include "runtime/base/thread_exit.hpp"

#include <algorithm>
#include <functional>
#include <new>
#include <utility>

namespace tutti::detail::mpi {

/// A free list of request objects for each thread, so that a nonblocking call allocates nothing.
struct request_cache {
  static constexpr std::size_t block_size = 56;

  struct block {
    block* next;
  };

  static void* allocate(std::size_t size);
  static void free(void* memory, std::size_t size) noexcept;
  static void free_slow(void* memory) noexcept;
  static void close();

  block* first;
  /// How many more blocks the list may take. It is 0 until the thread has arranged to free the list
  /// at its exit, and again after that.
  int capacity;
  bool opened;
};

[[gnu::tls_model("initial-exec")]] inline constinit thread_local request_cache spare_requests{};

inline void* request_cache::allocate(std::size_t size) {
  if (size > block_size || spare_requests.first == nullptr) [[unlikely]]
    return ::operator new(std::max(size, block_size));
  ++spare_requests.capacity;
  return std::exchange(spare_requests.first, spare_requests.first->next);
}

inline void request_cache::free(void* memory, std::size_t size) noexcept {
  if (size > block_size)
    return ::operator delete(memory);
  if (spare_requests.capacity == 0) [[unlikely]]
    return free_slow(memory);
  --spare_requests.capacity;
  spare_requests.first = ::new (memory) block{spare_requests.first};
}

inline void request_cache::close() {
  while (spare_requests.first != nullptr)
    ::operator delete(allocate(block_size));
  spare_requests.capacity = 0;
}

[[gnu::noinline]] inline void request_cache::free_slow(void* memory) noexcept {
  if (!std::exchange(spare_requests.opened, true) && run_at_thread_exit<close>())
    spare_requests.capacity = 8192;
  ::operator delete(memory);
}

/// `MPI_Wait` completes the first three without a virtual call. `shared` is that of `done_request`.
enum class request_kind : std::uint8_t {
  plain,
  send,
  receive,
  other,
  persistent,
  generalized,
  shared
};

/// The base of all requests. A request's handle is its address.
class request_object {
public:
  request_object(request_kind what, error_owner* its_owner) : kind(what), owner(its_owner) {}
  request_object(const request_object&) = delete;
  virtual ~request_object() = default;

  static void* operator new(std::size_t size) { return request_cache::allocate(size); }
  static void operator delete(void* at, std::size_t size) { request_cache::free(at, size); }

  /// A request of Tutti's that has yet to end, unless this one is complete.
  virtual std::optional<request_view> pending() = 0;

  /// The rank that `pending` waits for, as in `wait_entry`. Unless it is `MPI_PROC_NULL`, the owner
  /// is a communicator.
  virtual int peer() const { return MPI_PROC_NULL; }

  /// Waits, sets the status, and throws what went wrong. It may be called again.
  virtual void finish(MPI_Status* into) = 0;

  virtual void cancel() {}
  virtual void start() {}

  /// `MPI_Request_free` leaves it to a generalized request to delete itself.
  virtual void free() {}

  /// Called last, when the request has finished and is about to be deleted.
  virtual void retire() {}

  /// Whether `MPI_Finalize` waits for it if the program has freed it.
  virtual bool must_end() const { return true; }

  MPI_Request handle() { return reinterpret_cast<MPI_Request>(this); }

  const request_kind kind;
  bool active = true;
  /// Why a wait or a test has given up on the request, until that is reported.
  wait_outcome outcome = wait_outcome::ended;
  int gone_peer = 0;
  const ref<error_owner> owner;
};

/// The one handle of all plain operations that have succeeded by the time they are posted.
inline MPI_Request done_request() {
  return reinterpret_cast<MPI_Request>(0x1ff);
}

/// Fails for `MPI_REQUEST_NULL`.
request_object& existing_request(MPI_Request handle);

/// Null for `MPI_REQUEST_NULL` and for an inactive request.
request_object* active_request(MPI_Request handle);

/// `next` is what `request.pending()` has returned.
wait_entry wait_entry_of(request_object& request, request_view next);

void retire_and_delete(request_object* request);

/// The request of a nonblocking call.
template <class Operation>
class request_of final : public request_object {
public:
  static constexpr request_kind own_kind =
      std::is_same_v<Operation, plain_operation>     ? request_kind::plain
      : std::is_same_v<Operation, send_operation>    ? request_kind::send
      : std::is_same_v<Operation, receive_operation> ? request_kind::receive
                                                     : request_kind::other;

  request_of(error_owner* its_owner, Operation&& posted)
      : request_object(own_kind, its_owner), operation(std::move(posted)) {}

  /// Builds the operation in place. A copy would load what has just been stored, and so stall
  /// behind the stores of the message itself.
  request_of(error_owner* its_owner, std::invocable auto& post)
      : request_object(own_kind, its_owner), operation(post()) {}

  std::optional<request_view> pending() override { return operation.pending(); }
  int peer() const override { return peer_of(operation); }
  void finish(MPI_Status* into) override { operation.finish(into); }
  void cancel() override { operation.cancel(); }
  bool must_end() const override { return !std::is_same_v<Operation, receive_operation>; }

  Operation operation;
};

template <class Operation>
class persistent_request final : public request_object {
public:
  persistent_request(error_owner* its_owner, std::function<Operation()> post)
      : request_object(request_kind::persistent, its_owner), post_(std::move(post)) {
    active = false;
  }

  std::optional<request_view> pending() override { return operation_.pending(); }
  int peer() const override { return peer_of(operation_); }
  void finish(MPI_Status* into) override { operation_.finish(into); }
  void cancel() override { operation_.cancel(); }
  void start() override { operation_ = post_(); }
  bool must_end() const override { return !std::is_same_v<Operation, receive_operation>; }

private:
  std::function<Operation()> post_;
  Operation operation_;
};

// The generated entry points pass one of these modes to a call that has three forms.

struct blocking {};

struct immediate {
  MPI_Request* into;
};

struct persistent {
  MPI_Request* into;
};

// These run the operation that `post` starts and returns. A persistent request keeps `post`, which
// must therefore hold copies of what it needs.

[[gnu::always_inline]] inline void run(blocking, comm_object& comm, auto&& post) {
  complete(post(), comm, MPI_STATUS_IGNORE);
}

[[gnu::always_inline]] inline void run(immediate how, error_owner& owner, auto&& post) {
  auto& into = pointee(how.into);
  if constexpr (std::is_same_v<decltype(post()), plain_operation>) {
    auto operation = post();
    const bool done =
        operation.posted.ended() && (!operation.posted.valid() || operation.posted.wait());
    into = done ? done_request()
                : (new request_of<plain_operation>{&owner, std::move(operation)})->handle();
  } else {
    into = (new request_of<decltype(post())>{&owner, post})->handle();
  }
}

void run(persistent how, error_owner& owner, auto&& post) {
  auto& into = pointee(how.into);
  into = (new persistent_request<decltype(post())>{&owner, post})->handle();
}

/// Ends the requests of a `session`, or of none, that the program has freed while they were active.
/// It waits for the sends, calls `everybody_has_sent`, and then cancels the receives.
void end_freed_requests(const object* session, const std::function<void()>& everybody_has_sent);

/// Runs the users' reduction operations that wait for this thread, as every wait and test does.
inline void run_due_operations() {
  request<void>{}.test();
}

/// Call it when a poll has found nothing. It yields the CPU if others may want it.
void note_idle_poll();

} // namespace tutti::detail::mpi
