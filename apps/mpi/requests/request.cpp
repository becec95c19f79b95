#include "apps/mpi/requests/request.hpp"

namespace tutti::detail::mpi {

namespace {

/// What `done_request` stands for.
struct done_request_object final : request_object {
  done_request_object() : request_object(request_kind::shared, nullptr) {}

  std::optional<request_view> pending() override { return {}; }
  void finish(MPI_Status* into) override { set_empty_status(into); }
};

/// Null for `MPI_REQUEST_NULL`.
request_object* find_request(MPI_Request handle) {
  if (number_of(handle) >= predefined_objects.size()) [[likely]]
    return reinterpret_cast<request_object*>(handle);
  if (handle == done_request())
    return &never_destroyed<done_request_object>();
  if (handle != MPI_REQUEST_NULL)
    fail(MPI_ERR_REQUEST, "the handle is not that of a request");
  return nullptr;
}

/// Requests that the program has freed before they were complete.
struct freed_requests {
  using list = std::vector<std::unique_ptr<request_object>>;

  static void add(std::unique_ptr<request_object> request) {
    auto& all = never_destroyed<freed_requests>();
    // Declared first, so that the ended requests are destroyed after the lock is released.
    list ended;
    const std::scoped_lock lock{global_mutex};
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

const object* session_behind(const request_object& request) {
  const error_owner* owner = request.owner.get();
  if (owner != nullptr && owner->kind == object_kind::comm)
    return static_cast<const comm_object*>(owner)->session.get();
  return owner != nullptr && owner->kind == object_kind::session ? owner : nullptr;
}

namespace calls {

void start(MPI_Request* handle) {
  request_object& request = existing_request(pointee(handle));
  try {
    if (request.kind != request_kind::persistent || request.active)
      fail(MPI_ERR_REQUEST, "the request is not persistent, or is active");
    request.start();
  } catch (const mpi_error& what) {
    throw owned_error{what, request.owner};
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
  if (request.kind == request_kind::shared)
    return;
  if (request.kind == request_kind::generalized)
    return request.free();
  std::unique_ptr<request_object> owned{&request};
  if (request.active && request.pending())
    freed_requests::add(std::move(owned));
}

} // namespace calls

} // namespace

request_object& existing_request(MPI_Request handle) {
  request_object* const found = find_request(handle);
  if (found == nullptr)
    fail(MPI_ERR_REQUEST, "the request is null");
  return *found;
}

request_object* active_request(MPI_Request handle) {
  request_object* const found = find_request(handle);
  return found != nullptr && found->active ? found : nullptr;
}

wait_entry wait_entry_of(request_object& request, request_view next) {
  const int peer = request.peer();
  if (peer == MPI_PROC_NULL)
    return {next};
  return wait_entry_on(static_cast<comm_object&>(*request.owner), next, peer);
}

void retire_and_delete(request_object* request) {
  const std::unique_ptr<request_object> owned{request};
  owned->retire();
}

void end_freed_requests(const object* session, const std::function<void()>& everybody_has_sent) {
  freed_requests::list ours;
  {
    const std::scoped_lock lock{global_mutex};
    auto& waiting = never_destroyed<freed_requests>().waiting;
    for (auto& each : std::exchange(waiting, {}))
      (session_behind(*each) == session ? ours : waiting).push_back(std::move(each));
  }
  for (const auto& each : ours)
    while (const auto next = each->must_end() ? each->pending() : std::nullopt)
      if (const wait_entry one = wait_entry_of(*each, *next);
          await_any({&one, 1}).why == wait_outcome::interrupted)
        each->cancel();
  everybody_has_sent();
}

void note_idle_poll() {
  run_due_operations();
  if (const auto& own = this_process().alone)
    note_poll_in_vain(*own);
}

} // namespace tutti::detail::mpi

#include "request.entries"
