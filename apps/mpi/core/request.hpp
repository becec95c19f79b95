#pragma once

#include "apps/mpi/core/work.hpp"

#include <functional>

namespace tutti::detail::mpi {

// -- Requests -------------------------------------------------------------------------------------

/// Each thread keeps the memory of the requests that it frees.
struct request_cache {
  static constexpr std::size_t block_size = 56;

  struct block {
    block* next;
  };

  static void* allocate(std::size_t size);
  static void free(void* memory, std::size_t size) noexcept;
  static void free_slowly(void* memory) noexcept;

  block* first;
  /// 0 until the thread has arranged to clean up, and again once it has.
  int room;
};

[[gnu::tls_model("initial-exec")]] inline constinit thread_local request_cache spare_requests{};

inline void* request_cache::allocate(std::size_t size) {
  if (size > block_size || spare_requests.first == nullptr) [[unlikely]]
    return ::operator new(std::max(size, block_size));
  ++spare_requests.room;
  return std::exchange(spare_requests.first, spare_requests.first->next);
}

inline void request_cache::free(void* memory, std::size_t size) noexcept {
  if (size > block_size)
    return ::operator delete(memory);
  if (spare_requests.room == 0) [[unlikely]]
    return free_slowly(memory);
  --spare_requests.room;
  spare_requests.first = ::new (memory) block{spare_requests.first};
}

class request_object {
public:
  /// The first three are the classes that `MPI_Wait` handles without a virtual call.
  enum class form : std::uint8_t { plain, send, receive, once, persistent, generalized, shared };

  request_object(form what, error_owner* of) : is(what), owner(of) {}
  request_object(const request_object&) = delete;
  virtual ~request_object() = default;

  static void* operator new(std::size_t size) { return request_cache::allocate(size); }
  static void operator delete(void* at, std::size_t size) { request_cache::free(at, size); }

  /// A request of Tutti's that has yet to end, unless this one is complete.
  virtual std::optional<request_view> pending() = 0;

  /// That of `pending`: see `awaited`. Unless it is `MPI_PROC_NULL`, the owner is a communicator.
  virtual int partner() const { return MPI_PROC_NULL; }

  /// Waits, sets the status, and throws what went wrong. It may be called again.
  virtual void finish(MPI_Status* into) = 0;

  virtual void cancel() {}
  virtual void start() {}

  /// The last call that it gets, once it has finished.
  virtual void retire() {}

  /// Whether `MPI_Finalize` waits for it if the program has freed it.
  virtual bool must_end() const { return true; }

  MPI_Request handle() { return reinterpret_cast<MPI_Request>(this); }

  const form is;
  bool active = true;
  /// What a wait or a test has found instead of its end, until that is reported.
  awakening::cause setback = awakening::cause::ended;
  int blamed = 0;
  const ref<error_owner> owner;
};

/// The one handle of all plain work that has succeeded by the time it is posted.
inline MPI_Request done_request() {
  return reinterpret_cast<MPI_Request>(0x1ff);
}

template <class Work>
class request_of final : public request_object {
public:
  static constexpr form own_form = std::is_same_v<Work, plain_work>  ? form::plain
                                   : std::is_same_v<Work, sending>   ? form::send
                                   : std::is_same_v<Work, receiving> ? form::receive
                                                                     : form::once;

  request_of(error_owner* of, Work&& posted)
      : request_object(own_form, of), work(std::move(posted)) {}

  /// Posts in place. To copy what has just been stored would wait for the message's own stores.
  request_of(error_owner* of, std::invocable auto& post)
      : request_object(own_form, of), work(post()) {}

  std::optional<request_view> pending() override { return work.pending(); }
  int partner() const override { return partner_of(work); }
  void finish(MPI_Status* into) override { work.finish(into); }
  void cancel() override { work.cancel(); }
  bool must_end() const override { return !std::is_same_v<Work, receiving>; }

  Work work;
};

template <class Work>
class persistent_request final : public request_object {
public:
  persistent_request(error_owner* of, std::function<Work()> post)
      : request_object(form::persistent, of), post_(std::move(post)) {
    active = false;
  }

  std::optional<request_view> pending() override { return work_.pending(); }
  int partner() const override { return partner_of(work_); }
  void finish(MPI_Status* into) override { work_.finish(into); }
  void cancel() override { work_.cancel(); }
  void start() override { work_ = post_(); }
  bool must_end() const override { return !std::is_same_v<Work, receiving>; }

private:
  std::function<Work()> post_;
  Work work_;
};

// -- Modes: how a call that has three forms was made ----------------------------------------------

struct blocking {};

struct immediate {
  MPI_Request* into;
};

struct persistent {
  MPI_Request* into;
};

// `post` returns work. It holds copies of what it needs, since it may be kept.

[[gnu::always_inline]] inline void run(blocking, comm_object& comm, auto&& post) {
  complete(post(), comm, MPI_STATUS_IGNORE);
}

[[gnu::always_inline]] inline void run(immediate how, error_owner& owner, auto&& post) {
  auto& into = pointee(how.into);
  if constexpr (std::is_same_v<decltype(post()), plain_work>) {
    auto work = post();
    const bool done = work.posted.ended() && (!work.posted.valid() || work.posted.wait());
    into = done ? done_request() : (new request_of<plain_work>{&owner, std::move(work)})->handle();
  } else {
    into = (new request_of<decltype(post())>{&owner, post})->handle();
  }
}

void run(persistent how, error_owner& owner, auto&& post) {
  auto& into = pointee(how.into);
  into = (new persistent_request<decltype(post())>{&owner, post})->handle();
}

/// Ends what the program has freed without waiting for it: sends are awaited, and then
/// `everybody_has_sent` is called, and receives are cancelled.
void end_freed_requests(const std::function<void()>& everybody_has_sent);

/// Runs the users' operations that wait for this thread, as every wait and test does.
inline void run_due_operations() {
  request<void>{}.test();
}

/// For a call that polls and has found nothing. One that does so again and again gives way to other
/// processes.
void note_idle_poll();

// -- Buffered sends -------------------------------------------------------------------------------

struct buffer;
struct buffered_message;

/// It is complete from the start, unless it is cancelled: then it waits to hear whether that
/// worked.
struct buffered_work {
  std::optional<request_view> pending();
  void cancel();
  void finish(MPI_Status* into);

  /// Null if it is to nobody.
  std::shared_ptr<const buffered_message> message;
  recalling recall;
};

buffered_work send_buffered(comm_object& comm, int to, tag label, const buffer& data);

/// Waits for the messages in the buffer of `comm`, or of the process if that is null, and detaches
/// it. There need be none. The loss of a message is told on standard error.
void close_send_buffer(comm_object* comm);

} // namespace tutti::detail::mpi
