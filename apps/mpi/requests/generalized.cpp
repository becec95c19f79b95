#include "apps/mpi/requests/request.hpp"

namespace tutti::detail::mpi {

namespace {

/// A request for work that the program does itself. Threads wait for it on a signal, which
/// `MPI_Grequest_complete` cancels.
class generalized_request final : public request_object {
public:
  struct functions {
    MPI_Grequest_query_function* query;
    MPI_Grequest_free_function* free;
    MPI_Grequest_cancel_function* cancel;
    void* state;
  };

  explicit generalized_request(functions given)
      : request_object(request_kind::generalized, nullptr), callbacks_(given),
        signal_{make_signal()} {}

  std::optional<request_view> pending() override { return signal_.pending(); }

  void finish(MPI_Status* into) override {
    must(wait_any(signal_.posted));
    MPI_Status ours{};
    MPI_Status* const status = into != MPI_STATUS_IGNORE ? into : &ours;
    const int code = status->MPI_ERROR;
    set_empty_status(status);
    if (callbacks_.query != nullptr)
      check("query", callbacks_.query(callbacks_.state, status));
    status->MPI_ERROR = code;
  }

  void cancel() override {
    if (callbacks_.cancel != nullptr)
      check("cancel", callbacks_.cancel(callbacks_.state, complete_));
  }

  void retire() override {
    // Waits for `complete` to let go of this.
    std::unique_lock{mutex_}.unlock();
    if (callbacks_.free != nullptr)
      check("free", callbacks_.free(callbacks_.state));
  }

  // Whichever of these two comes second retires the request.

  void complete() {
    std::unique_lock lock{mutex_};
    complete_ = true;
    signal_.cancel();
    retire_if(freed_, lock);
  }

  void free() override {
    std::unique_lock lock{mutex_};
    freed_ = true;
    retire_if(complete_, lock);
  }

private:
  static void check(const char* function, int code) {
    if (code != MPI_SUCCESS)
      throw owned_error{{code, fmt::format("the request's {} function has failed", function)}};
  }

  void retire_if(bool due, std::unique_lock<std::mutex>& lock) {
    lock.unlock();
    if (due)
      retire_and_delete(this);
  }

  functions callbacks_;
  single_operation<status> signal_;
  std::mutex mutex_;
  std::atomic<bool> complete_ = false;
  bool freed_ = false;
};

namespace calls {

void grequest_start(MPI_Grequest_query_function* query, MPI_Grequest_free_function* free,
                    MPI_Grequest_cancel_function* cancel, void* state, MPI_Request* into) {
  auto& handle = pointee(into);
  handle = (new generalized_request{{query, free, cancel, state}})->handle();
}

void grequest_complete(MPI_Request handle) {
  request_object& request = existing_request(handle);
  if (request.kind != request_kind::generalized)
    fail(MPI_ERR_REQUEST, "the request is not a generalized one");
  static_cast<generalized_request&>(request).complete();
}

} // namespace calls

} // namespace

} // namespace tutti::detail::mpi

#include "generalized.entries"
