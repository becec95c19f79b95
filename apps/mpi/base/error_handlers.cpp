#include "apps/mpi/base/error_handlers.hpp"

#include "apps/mpi/base/abort.hpp"
#include "apps/mpi/base/errors.hpp"

namespace tutti::detail::mpi {

namespace {

// A program may use these before `MPI_Init`, even from the constructors of its globals.
[[gnu::constructor]] void predefine_error_handlers() {
  for (void* handle : {MPI_ERRORS_ARE_FATAL, MPI_ERRORS_ABORT, MPI_ERRORS_RETURN})
    predefine(handle, new handler_object);
}

error_owner& error_owner_of(void* handle, object_kind kind) {
  return static_cast<error_owner&>(checked_object(handle, kind));
}

/// The object whose handler gets an error. Errors that concern no object go to `MPI_COMM_SELF`.
/// Before MPI 4 they went to `MPI_COMM_WORLD`, and they still do if the program has set no handler
/// on `MPI_COMM_SELF`.
error_owner* handler_owner_for(void* handle) {
  object* const found = find_object(handle);
  if (found != nullptr && (found->kind == object_kind::comm || found->kind == object_kind::window))
    return static_cast<error_owner*>(found);
  auto* const self = static_cast<error_owner*>(find_object(MPI_COMM_SELF));
  const std::scoped_lock lock{global_mutex};
  return self != nullptr && self->handler ? self
                                          : static_cast<error_owner*>(find_object(MPI_COMM_WORLD));
}

int invoke_handler(const char* call, const error_owner* owner, const mpi_error& what) {
  const std::string text = record_error(call, what);
  const auto handler = owner != nullptr ? owner->current_handler() : nullptr;
  int code = what.code;
  if (handler && handler->for_comm != nullptr) {
    auto handle = static_cast<MPI_Comm>(owner->handle);
    handler->for_comm(&handle, &code);
  } else if (handler && handler->for_window != nullptr) {
    auto handle = static_cast<MPI_Win>(owner->handle);
    handler->for_window(&handle, &code);
  } else if (!handler || handle_of(*handler) != MPI_ERRORS_RETURN) {
    const bool alone =
        handler && handle_of(*handler) == MPI_ERRORS_ABORT && owner->handle == MPI_COMM_SELF;
    abort_process(code, text, alone ? abort_scope::process : abort_scope::job);
  }
  return code;
}

namespace calls {

void errhandler_free(MPI_Errhandler* handler) {
  take_handle<handler_object>(handler, MPI_ERRHANDLER_NULL);
}

void comm_create_errhandler(MPI_Comm_errhandler_function* function, MPI_Errhandler* into) {
  auto made = make<handler_object>();
  made->for_comm = &pointee(function);
  return_handle(into, made);
}

void win_create_errhandler(MPI_Win_errhandler_function* function, MPI_Errhandler* into) {
  auto made = make<handler_object>();
  made->for_window = &pointee(function);
  return_handle(into, made);
}

void comm_set_errhandler(MPI_Comm comm, MPI_Errhandler handler) {
  error_owner_of(comm, object_kind::comm).set_handler(handler);
}

void win_set_errhandler(MPI_Win window, MPI_Errhandler handler) {
  error_owner_of(window, object_kind::window).set_handler(handler);
}

void comm_get_errhandler(MPI_Comm comm, MPI_Errhandler* into) {
  return_handle(into, error_owner_of(comm, object_kind::comm).current_handler());
}

void win_get_errhandler(MPI_Win window, MPI_Errhandler* into) {
  return_handle(into, error_owner_of(window, object_kind::window).current_handler());
}

void comm_call_errhandler(MPI_Comm comm, int code) {
  invoke_handler("MPI_Comm_call_errhandler", &error_owner_of(comm, object_kind::comm),
                 {code, "raised by the program"});
}

void win_call_errhandler(MPI_Win window, int code) {
  invoke_handler("MPI_Win_call_errhandler", &error_owner_of(window, object_kind::window),
                 {code, "raised by the program"});
}

} // namespace calls

} // namespace

int raise(const char* call, void* owner) noexcept {
  try {
    throw;
  } catch (const owned_error& what) {
    return invoke_handler(call, what.owner ? what.owner.get() : handler_owner_for(owner), what);
  } catch (const mpi_error& what) {
    return invoke_handler(call, handler_owner_for(owner), what);
  } catch (const std::bad_alloc&) {
    return invoke_handler(call, handler_owner_for(owner), {MPI_ERR_NO_MEM, "out of memory"});
  } catch (const std::exception& what) {
    return invoke_handler(call, handler_owner_for(owner), {MPI_ERR_OTHER, what.what()});
  }
}

int raise_unsupported(const char* call, void* owner) noexcept {
  return invoke_handler(call, handler_owner_for(owner),
                        {MPI_ERR_UNSUPPORTED_OPERATION, "Tutti does not support this call"});
}

int note_unsupported(const char* call) noexcept {
  record_error(call, {MPI_ERR_UNSUPPORTED_OPERATION, "Tutti does not support this call"});
  return MPI_ERR_UNSUPPORTED_OPERATION;
}

void error_owner::set_handler(MPI_Errhandler given) {
  ref<handler_object> next{&object_of<handler_object>(given)};
  if (kind == object_kind::comm ? next->for_window != nullptr : next->for_comm != nullptr)
    fail(MPI_ERR_ERRHANDLER, "the handler was made for another kind of object");
  const std::scoped_lock lock{global_mutex};
  handler.swap(next);
}

ref<handler_object> error_owner::current_handler() const {
  const std::scoped_lock lock{global_mutex};
  return handler ? handler.get() : &object_of<handler_object>(MPI_ERRORS_ARE_FATAL);
}

} // namespace tutti::detail::mpi

#include "error_handlers.entries"
