#pragma once

// Error handlers, and how a failure reaches one. Any thread may use them.

#include "apps/mpi/base/attributes.hpp"

#include <functional>

namespace tutti::detail::mpi {

/// The object behind an `MPI_Errhandler`.
struct handler_object final : object {
  static constexpr object_kind own_kind = object_kind::handler;
  using handle_type = MPI_Errhandler;

  handler_object() : object(own_kind) {}

  /// The program's function, and the kind of object that it is for. Empty if it is predefined.
  std::function<void(void* owner, int* code)> function;
  object_kind serves = own_kind;
};

/// An object that has an error handler: a communicator, a window, a file or a session.
struct error_owner : annotated_object {
  using annotated_object::annotated_object;

  void set_handler(MPI_Errhandler given);
  ref<handler_object> current_handler() const;

  /// Null until one is set, which stands for `MPI_ERRORS_ARE_FATAL`.
  ref<handler_object> handler;
};

/// An error that goes to the handler of `owner`, such as a request's communicator, and not to that
/// of the call's own argument.
struct owned_error : mpi_error {
  ref<error_owner> owner;
};

/// Runs a step of a call that makes an object of `kind`, and has been given the `handler` for it.
/// That gets the step's errors too.
void raising_to(MPI_Errhandler handler, object_kind kind, const std::function<void()>& step);

/// Hands the exception in flight to the handler of `owner`, which is the handle of an `error_owner`
/// or null. Returns the code.
[[gnu::cold]] int raise(const char* call, void* owner) noexcept;
[[gnu::cold]] int raise_unsupported(const char* call, void* owner) noexcept;

/// Returns `MPI_ERR_UNSUPPORTED_OPERATION` without calling a handler, as the tool interface must.
int note_unsupported(const char* call) noexcept;

} // namespace tutti::detail::mpi
