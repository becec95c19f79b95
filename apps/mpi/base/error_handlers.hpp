#pragma once

// Error handlers, and how a failure reaches one. Any thread may use them.

#include "apps/mpi/base/attributes.hpp"

namespace tutti::detail::mpi {

/// The object behind an `MPI_Errhandler`.
struct handler_object final : object {
  static constexpr object_kind own_kind = object_kind::handler;
  using handle_type = MPI_Errhandler;

  handler_object() : object(own_kind) {}

  /// One of these is set, unless the handler is predefined.
  MPI_Comm_errhandler_function* for_comm = nullptr;
  MPI_Win_errhandler_function* for_window = nullptr;
};

/// An object that has an error handler: a communicator or a window.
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

/// Hands the exception in flight to the handler of `owner`, which is the handle of a communicator
/// or a window, or null. Returns the code.
[[gnu::cold]] int raise(const char* call, void* owner) noexcept;
[[gnu::cold]] int raise_unsupported(const char* call, void* owner) noexcept;

/// Returns `MPI_ERR_UNSUPPORTED_OPERATION` without calling a handler, as the tool interface must.
int note_unsupported(const char* call) noexcept;

} // namespace tutti::detail::mpi
