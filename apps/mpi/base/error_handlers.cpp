#include "apps/mpi/base/error_handlers.hpp"

#include "apps/mpi/base/abort.hpp"
#include "apps/mpi/base/errors.hpp"

namespace tutti::detail::mpi {

namespace {

// A program may use these before `MPI_Init`, even from the constructors of its globals.
[[gnu::constructor]] void predefine_error_handlers() {
  for (void* handle : {MPI_ERRORS_ARE_FATAL, MPI_ERRORS_ABORT, MPI_ERRORS_RETURN})
    predefine(handle, new handler_object);
  auto* const no_file = new error_owner{object_kind::no_file};
  no_file->set_handler(MPI_ERRORS_RETURN);
  predefine(MPI_FILE_NULL, no_file);
}

error_owner& error_owner_of(void* handle, object_kind kind) {
  const bool no_file = kind == object_kind::file && handle == MPI_FILE_NULL;
  return static_cast<error_owner&>(checked_object(handle, no_file ? object_kind::no_file : kind));
}

/// The object whose handler gets an error. Errors that concern no object go to `MPI_COMM_SELF`.
/// Before MPI 4 they went to `MPI_COMM_WORLD`, and they still do if the program has set no handler
/// on `MPI_COMM_SELF`.
error_owner* handler_owner_for(void* handle) {
  object* const found = find_object(handle);
  if (found != nullptr && (found->kind == object_kind::comm || found->kind >= object_kind::window))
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
  if (handler && handler->function) {
    handler->function(owner->handle, &code);
  } else if (!handler || handle_of(*handler) != MPI_ERRORS_RETURN) {
    const bool alone =
        handler && handle_of(*handler) == MPI_ERRORS_ABORT && owner->handle == MPI_COMM_SELF;
    abort_process(code, text, alone ? abort_scope::process : abort_scope::job);
  }
  return code;
}

template <object_kind Kind, class Handle>
void create_handler(void (*function)(Handle*, int*, ...), MPI_Errhandler* into) {
  auto made = make<handler_object>();
  made->serves = Kind;
  made->function = [given = &pointee(function)](void* owner, int* code) {
    auto* handle = static_cast<Handle>(owner);
    given(&handle, code);
  };
  return_handle(into, made);
}

template <object_kind Kind>
void set_handler(void* owner, MPI_Errhandler handler) {
  error_owner_of(owner, Kind).set_handler(handler);
}

template <object_kind Kind>
void get_handler(void* owner, MPI_Errhandler* into) {
  return_handle(into, error_owner_of(owner, Kind).current_handler());
}

void call_handler(const char* call, object_kind kind, void* owner, int code) {
  invoke_handler(call, &error_owner_of(owner, kind), {code, "raised by the program"});
}

namespace calls {

void errhandler_free(MPI_Errhandler* handler) {
  take_handle<handler_object>(handler, MPI_ERRHANDLER_NULL);
}

constexpr auto comm_create_errhandler = create_handler<object_kind::comm, MPI_Comm>;
constexpr auto comm_set_errhandler = set_handler<object_kind::comm>;
constexpr auto comm_get_errhandler = get_handler<object_kind::comm>;

void comm_call_errhandler(MPI_Comm owner, int code) {
  call_handler("MPI_Comm_call_errhandler", object_kind::comm, owner, code);
}

constexpr auto win_create_errhandler = create_handler<object_kind::window, MPI_Win>;
constexpr auto win_set_errhandler = set_handler<object_kind::window>;
constexpr auto win_get_errhandler = get_handler<object_kind::window>;

void win_call_errhandler(MPI_Win owner, int code) {
  call_handler("MPI_Win_call_errhandler", object_kind::window, owner, code);
}

constexpr auto file_create_errhandler = create_handler<object_kind::file, MPI_File>;
constexpr auto file_set_errhandler = set_handler<object_kind::file>;
constexpr auto file_get_errhandler = get_handler<object_kind::file>;

void file_call_errhandler(MPI_File owner, int code) {
  call_handler("MPI_File_call_errhandler", object_kind::file, owner, code);
}

constexpr auto session_create_errhandler = create_handler<object_kind::session, MPI_Session>;
constexpr auto session_set_errhandler = set_handler<object_kind::session>;
constexpr auto session_get_errhandler = get_handler<object_kind::session>;

void session_call_errhandler(MPI_Session owner, int code) {
  call_handler("MPI_Session_call_errhandler", object_kind::session, owner, code);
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

void raising_to(MPI_Errhandler handler, object_kind kind, const std::function<void()>& step) {
  const auto unborn = make<error_owner>(kind);
  unborn->handle = kind == object_kind::comm ? static_cast<void*>(MPI_COMM_NULL) : MPI_SESSION_NULL;
  unborn->set_handler(handler);
  try {
    step();
  } catch (const mpi_error& what) {
    throw owned_error{what, unborn};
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
  if (next->function && next->serves != (kind == object_kind::no_file ? object_kind::file : kind))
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
