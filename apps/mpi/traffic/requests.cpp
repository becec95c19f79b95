#include "apps/mpi/core/request.hpp"

#include <thread>

namespace tutti::detail::mpi {

namespace {

using form = request_object::form;

/// What `done_request` stands for.
struct request_that_is_done final : request_object {
  request_that_is_done() : request_object(form::shared, nullptr) {}

  std::optional<request_view> pending() override { return {}; }
  void finish(MPI_Status* into) override { set_empty_status(into); }
};

/// Null for `MPI_REQUEST_NULL`.
request_object* request_behind(MPI_Request handle) {
  if (number_of(handle) >= predefined_objects.size()) [[likely]]
    return reinterpret_cast<request_object*>(handle);
  if (handle == done_request())
    return &lasting<request_that_is_done>();
  if (handle != MPI_REQUEST_NULL)
    fail(MPI_ERR_REQUEST, "the handle is not that of a request");
  return nullptr;
}

request_object& existing_request(MPI_Request handle) {
  request_object* const found = request_behind(handle);
  if (found == nullptr)
    fail(MPI_ERR_REQUEST, "the request is null");
  return *found;
}

request_object* active_request(MPI_Request handle) {
  request_object* const found = request_behind(handle);
  return found != nullptr && found->active ? found : nullptr;
}

/// Makes progress.
bool is_complete(request_object& request) {
  while (const auto next = request.pending())
    if (!next->test())
      return false;
  return true;
}

awaited awaited_by(request_object& request, request_view next) {
  const int partner = request.partner();
  if (partner == MPI_PROC_NULL)
    return {next};
  return awaited_on(static_cast<comm_object&>(*request.owner), next, partner);
}

/// Whether a death interrupts the request. If so, `conclude` reports that without waiting.
bool check_interruption(request_object& request) {
  if (request.partner() != MPI_ANY_SOURCE)
    return false;
  const auto next = request.pending();
  if (!next || !interruption_of(awaited_by(request, *next)) || next->test())
    return false;
  request.setback = awakening::cause::interrupted;
  return true;
}

void note_awakening(request_object& request, const awaited& one, awakening::cause why) {
  request.setback = why;
  request.blamed = one.partner;
}

/// Returns once `finish` need wait for no message, or fails.
void await_messages(request_object& request) {
  using enum awakening::cause;
  while (request.setback == ended && request.partner() != MPI_PROC_NULL) {
    const auto next = request.pending();
    if (!next || check_interruption(request))
      break;
    if (const awaited one = awaited_by(request, *next); !ends_soon(*next))
      note_awakening(request, one, await_any({&one, 1}).why);
  }
  const auto setback = std::exchange(request.setback, ended);
  if (setback == deserted)
    fail_deserted(request.blamed);
  if (setback == interrupted)
    fail(MPIX_ERR_PROC_FAILED_PENDING,
         "a rank has died that may have been the sender, and the request is still active");
}

void set_inactive_status(MPI_Status* into) {
  set_empty_status(into);
  if (into != MPI_STATUS_IGNORE)
    into->MPI_ERROR = MPI_SUCCESS;
}

/// Waits and sets the status, but leaves the request as it is.
void conclude(const MPI_Request& handle, MPI_Status* into) {
  request_object* const request = active_request(handle);
  if (request == nullptr)
    return set_inactive_status(into);
  try {
    await_messages(*request);
    request->finish(into);
  } catch (const problem& what) {
    throw owned_problem{what, request->owner};
  }
}

void retire_and_delete(request_object* request) {
  const std::unique_ptr<request_object> owned{request};
  owned->retire();
}

void use_up(MPI_Request& handle) {
  if (handle == done_request())
    handle = MPI_REQUEST_NULL;
  request_object* const request = active_request(handle);
  if (request == nullptr)
    return;
  request->active = false;
  if (request->is == form::persistent)
    return;
  handle = MPI_REQUEST_NULL;
  retire_and_delete(request);
}

[[gnu::noinline]] void conclude_slow(MPI_Request& handle, MPI_Status* into) {
  try {
    conclude(std::as_const(handle), into);
  } catch (const owned_problem& what) {
    if (what.code != MPIX_ERR_PROC_FAILED_PENDING)
      use_up(handle);
    throw;
  }
  use_up(handle);
}

template <class Work>
[[gnu::always_inline]] inline bool conclude_quickly(request_object* base, MPI_Status* into) {
  auto* const request = static_cast<request_of<Work>*>(base);
  if constexpr (std::is_same_v<Work, receiving>)
    if (base->setback != awakening::cause::ended) [[unlikely]]
      return false;
  if constexpr (!std::is_same_v<Work, plain_work>)
    if (!request->work.posted.ended() && !ends_soon(request->work.posted)) [[unlikely]]
      return false;
  if (!request->work.posted.wait()) [[unlikely]]
    return false;
  if constexpr (std::is_same_v<Work, sending>)
    if (request->work.recall.wanted()) [[unlikely]]
      return false;
  if constexpr (std::is_same_v<Work, receiving>)
    set_status(into, request->work.posted.message());
  else
    set_empty_status(into);
  delete request;
  return true;
}

/// Waits, sets the status, and frees the request or makes it inactive.
[[gnu::always_inline]] inline void conclude(MPI_Request& handle, MPI_Status* into) {
  if (number_of(handle) >= predefined_objects.size()) [[likely]] {
    auto* const request = reinterpret_cast<request_object*>(handle);
    const form is = request->is;
    if (is == form::receive ? conclude_quickly<receiving>(request, into)
        : is == form::send  ? conclude_quickly<sending>(request, into)
                            : is == form::plain && conclude_quickly<plain_work>(request, into))
        [[likely]] {
      handle = MPI_REQUEST_NULL;
      return;
    }
  } else if (handle == done_request()) {
    handle = MPI_REQUEST_NULL;
    return set_empty_status(into);
  }
  conclude_slow(handle, into);
}

MPI_Status* status_at(MPI_Status* statuses, std::size_t index) {
  return statuses == MPI_STATUSES_IGNORE ? MPI_STATUS_IGNORE : statuses + index;
}

/// After `first` has struck the request with the status `struck`: concludes those from `next` on
/// that are complete, and puts each one's code into its status.
[[noreturn, gnu::cold, gnu::noinline]] void
fail_in_statuses(const owned_problem& first, auto requests, auto index_of, std::size_t struck,
                 std::size_t next, std::size_t count, MPI_Status* statuses) {
  for (std::size_t i = 0; i < count; ++i) {
    int code = i == struck ? first.code : MPI_SUCCESS;
    if (i >= next && i != struck) {
      auto& handle = requests[index_of(i)];
      try {
        if (auto* request = active_request(handle);
            request != nullptr && !is_complete(*request) && !check_interruption(*request))
          code = MPI_ERR_PENDING;
        else
          conclude(handle, status_at(statuses, i));
      } catch (const problem& what) {
        code = what.code;
      }
    }
    if (statuses != MPI_STATUSES_IGNORE)
      statuses[i].MPI_ERROR = code;
  }
  throw owned_problem{
      {MPI_ERR_IN_STATUS, fmt::format("request {}: {}", index_of(struck), first.cause)},
      first.owner};
}

/// Concludes `count` of the requests, of which the one with status i is at `index_of(i)`.
void conclude_many(auto requests, auto index_of, std::size_t count, MPI_Status* statuses) {
  std::size_t next = 0;
  try {
    for (; next < count && statuses == MPI_STATUSES_IGNORE; ++next)
      conclude(requests[index_of(next)], MPI_STATUS_IGNORE);
    for (; next < count; ++next)
      conclude(requests[index_of(next)], statuses + next);
  } catch (const owned_problem& first) {
    fail_in_statuses(first, requests, index_of, next, next + 1, count, statuses);
  }
}

enum class patience : bool { poll, wait };

/// The place of a request that a death interrupts.
std::optional<std::size_t> find_interrupted(std::span<const MPI_Request> requests) {
  for (std::size_t i = 0; i < requests.size(); ++i)
    if (auto* request = active_request(requests[i]);
        request != nullptr && check_interruption(*request))
      return i;
  return {};
}

/// Waits until one of `pending`, which has an entry for each active request, has ended. Returns the
/// place of a request that has had a setback instead.
std::optional<std::size_t> find_setback(std::span<const MPI_Request> requests,
                                        std::span<const awaited> pending) {
  const auto [index, why] = await_any(pending);
  for (std::size_t i = 0, active = 0; why != awakening::cause::ended; ++i) {
    if (auto* request = active_request(requests[i]); request != nullptr && active++ == index) {
      note_awakening(*request, pending[index], why);
      return i;
    }
  }
  return {};
}

/// Finds requests that are complete, as many as fit `indices`, or else one that has had a setback,
/// and returns how many. If none is active, that is `MPI_UNDEFINED`.
int find_complete(std::span<const MPI_Request> requests, std::span<int> indices, patience how) {
  std::vector<awaited> pending;
  for (bool polled = false;; polled = true) {
    std::size_t found = 0;
    pending.clear();
    for (std::size_t i = 0; i < requests.size() && found < indices.size(); ++i) {
      if (request_object* const request = active_request(requests[i])) {
        if (const auto next = request->pending())
          pending.push_back(awaited_by(*request, *next));
        else
          indices[found++] = static_cast<int>(i);
      }
    }
    if (found != 0)
      return static_cast<int>(found);
    if (pending.empty())
      return MPI_UNDEFINED;
    if (how == patience::poll && !polled) {
      pending.front().posted.test();
    } else if (const auto struck = how == patience::wait ? find_setback(requests, pending)
                                                         : find_interrupted(requests)) {
      indices[0] = static_cast<int>(*struck);
      return 1;
    } else if (how == patience::poll) {
      note_idle_poll();
      return 0;
    }
  }
}

// Those below leave the requests as they are if their handles are constant.

void conclude_if_all(auto requests, int* flag, MPI_Status* statuses) {
  pointee(flag) = std::ranges::all_of(requests, [](MPI_Request handle) {
    request_object* const request = active_request(handle);
    return request == nullptr || is_complete(*request);
  });
  if (*flag != 0)
    return conclude_many(requests, std::identity{}, requests.size(), statuses);
  const auto struck = find_interrupted(requests);
  if (!struck)
    return note_idle_poll();
  try {
    conclude(requests[*struck], MPI_STATUS_IGNORE);
  } catch (const owned_problem& first) {
    fail_in_statuses(first, requests, std::identity{}, *struck, 0, requests.size(), statuses);
  }
}

void conclude_if(auto& handle, int* flag, MPI_Status* into) {
  request_object* const request = active_request(handle);
  pointee(flag) = request == nullptr || is_complete(*request);
  if (*flag != 0 || check_interruption(*request))
    conclude(handle, into);
  else
    note_idle_poll();
}

void conclude_any(auto requests, int* index, int* flag, MPI_Status* into, patience how) {
  pointee(index) = MPI_UNDEFINED;
  const int found = find_complete(requests, {index, 1}, how);
  pointee(flag) = found != 0;
  if (found == MPI_UNDEFINED)
    return set_inactive_status(into);
  if (found == 0)
    return;
  *flag = existing_request(requests[*index]).setback != awakening::cause::interrupted;
  conclude(requests[*index], into);
}

void conclude_some(auto requests, int* count, int* indices, MPI_Status* statuses, patience how) {
  pointee(count) = find_complete(requests, array_of(indices, std::ssize(requests)), how);
  const auto index_of = [indices](std::size_t i) { return indices[i]; };
  conclude_many(requests, index_of, std::max(*count, 0), statuses);
}

/// Requests that the program has freed before they were complete.
struct freed_requests {
  using list = std::vector<std::unique_ptr<request_object>>;

  static void add(std::unique_ptr<request_object> request) {
    auto& all = lasting<freed_requests>();
    // Destroyed once the lock is free.
    list ended;
    const std::scoped_lock lock{bookkeeping};
    all.waiting.push_back(std::move(request));
    if (all.waiting.size() < all.next_sweep)
      return;
    for (auto& each : std::exchange(all.waiting, {}))
      (each->pending() ? all.waiting : ended).push_back(std::move(each));
    all.next_sweep = 2 * all.waiting.size();
  }

  list waiting;
  std::size_t next_sweep = 0;
};

/// Work of the program's own. Threads wait for a probe that nothing matches, which is cancelled
/// when the work is complete.
class generalized_request final : public request_object {
public:
  struct functions {
    MPI_Grequest_query_function* query;
    MPI_Grequest_free_function* free;
    MPI_Grequest_cancel_function* cancel;
    void* state;
  };

  explicit generalized_request(functions given)
      : request_object(form::generalized, nullptr), users_(given),
        signal_{comm_of(MPI_COMM_SELF).ranks.probe(0, tag{internal_bit})} {}

  std::optional<request_view> pending() override { return signal_.pending(); }

  void finish(MPI_Status* into) override {
    must(wait_any(signal_.posted));
    MPI_Status ours{};
    MPI_Status* const status = into != MPI_STATUS_IGNORE ? into : &ours;
    const int code = status->MPI_ERROR;
    set_empty_status(status);
    if (users_.query != nullptr)
      check("query", users_.query(users_.state, status));
    status->MPI_ERROR = code;
  }

  void cancel() override {
    if (users_.cancel != nullptr)
      check("cancel", users_.cancel(users_.state, complete_));
  }

  void retire() override {
    // Waits for `complete` to let go of this.
    std::unique_lock{mutex_}.unlock();
    if (users_.free != nullptr)
      check("free", users_.free(users_.state));
  }

  // Whichever of these two comes second retires the request.

  void complete() {
    std::unique_lock lock{mutex_};
    complete_ = true;
    signal_.cancel();
    retire_if(freed_, lock);
  }

  void free() {
    std::unique_lock lock{mutex_};
    freed_ = true;
    retire_if(complete_, lock);
  }

private:
  static void check(const char* function, int code) {
    if (code != MPI_SUCCESS)
      throw owned_problem{{code, fmt::format("the request's {} function has failed", function)}};
  }

  void retire_if(bool due, std::unique_lock<std::mutex>& lock) {
    lock.unlock();
    if (due)
      retire_and_delete(this);
  }

  functions users_;
  single<status> signal_;
  std::mutex mutex_;
  std::atomic<bool> complete_ = false;
  bool freed_ = false;
};

namespace calls {

void wait(MPI_Request* request, MPI_Status* into) {
  conclude(pointee(request), into);
}

void waitall(int count, MPI_Request* requests, MPI_Status* statuses) {
  conclude_many(array_of(requests, count), std::identity{}, count, statuses);
}

void waitany(int count, MPI_Request* requests, int* index, MPI_Status* into) {
  int flag = 0;
  conclude_any(array_of(requests, count), index, &flag, into, patience::wait);
}

void waitsome(int count, MPI_Request* requests, int* done, int* indices, MPI_Status* statuses) {
  conclude_some(array_of(requests, count), done, indices, statuses, patience::wait);
}

void test(MPI_Request* request, int* flag, MPI_Status* into) {
  conclude_if(pointee(request), flag, into);
}

void testall(int count, auto* requests, int* flag, MPI_Status* statuses) {
  conclude_if_all(array_of(requests, count), flag, statuses);
}

void testany(int count, auto* requests, int* index, int* flag, MPI_Status* into) {
  conclude_any(array_of(requests, count), index, flag, into, patience::poll);
}

void testsome(int count, auto* requests, int* done, int* indices, MPI_Status* statuses) {
  conclude_some(array_of(requests, count), done, indices, statuses, patience::poll);
}

void request_get_status(MPI_Request request, int* flag, MPI_Status* into) {
  conclude_if(std::as_const(request), flag, into);
}

constexpr auto request_get_status_all = testall<const MPI_Request>;
constexpr auto request_get_status_any = testany<const MPI_Request>;
constexpr auto request_get_status_some = testsome<const MPI_Request>;

void start(MPI_Request* handle) {
  request_object& request = existing_request(pointee(handle));
  try {
    if (request.is != form::persistent || request.active)
      fail(MPI_ERR_REQUEST, "the request is not persistent, or is active");
    request.start();
  } catch (const problem& what) {
    throw owned_problem{what, request.owner};
  }
  request.active = true;
}

void startall(int count, MPI_Request* requests) {
  for (MPI_Request& each : array_of(requests, count))
    start(&each);
}

void cancel(MPI_Request* handle) {
  if (request_object& request = existing_request(pointee(handle)); request.active)
    request.cancel();
}

void request_free(MPI_Request* handle) {
  request_object& request = existing_request(pointee(handle));
  *handle = MPI_REQUEST_NULL;
  if (request.is == form::shared)
    return;
  if (request.is == form::generalized)
    return static_cast<generalized_request&>(request).free();
  std::unique_ptr<request_object> owned{&request};
  if (request.active && request.pending())
    freed_requests::add(std::move(owned));
}

void grequest_start(MPI_Grequest_query_function* query, MPI_Grequest_free_function* free,
                    MPI_Grequest_cancel_function* cancel, void* state, MPI_Request* into) {
  auto& handle = pointee(into);
  handle = (new generalized_request{{query, free, cancel, state}})->handle();
}

void grequest_complete(MPI_Request handle) {
  request_object& request = existing_request(handle);
  if (request.is != form::generalized)
    fail(MPI_ERR_REQUEST, "the request is not a generalized one");
  static_cast<generalized_request&>(request).complete();
}

} // namespace calls

} // namespace

void request_cache::free_slowly(void* memory) noexcept {
  struct cleaner {
    cleaner() { spare_requests.room = 8192; }
    ~cleaner() {
      while (spare_requests.first != nullptr)
        ::operator delete(allocate(block_size));
      spare_requests.room = 0;
    }
  };
  thread_local const cleaner at_exit;
  ::operator delete(memory);
}

void end_freed_requests(const std::function<void()>& everybody_has_sent) {
  const auto all = std::exchange(lasting<freed_requests>().waiting, {});
  for (const auto& each : all)
    while (const auto next = each->must_end() ? each->pending() : std::nullopt)
      if (const awaited one = awaited_by(*each, *next);
          await_any({&one, 1}).why == awakening::cause::interrupted)
        each->cancel();
  everybody_has_sent();
}

void note_idle_poll() {
  run_due_operations();
  thread_local unsigned polls = 0;
  if (++polls % 16 == 0)
    std::this_thread::yield();
}

} // namespace tutti::detail::mpi

TUTTI_MPI_FLATTEN(MPI_Wait);
TUTTI_MPI_FLATTEN(MPI_Waitall);

#include "requests.entries"
