#include "apps/mpi/core/comm.hpp"

#include <map>

namespace tutti::detail::mpi {

namespace {

#define TUTTI_CLASS(name, text)                                                                    \
  std::pair<int, const char*>(MPI_ERR_##name, "MPI_ERR_" #name ": " text)

constexpr std::array standard_classes{
    std::pair<int, const char*>{MPI_SUCCESS, "MPI_SUCCESS: no error"},
    TUTTI_CLASS(BUFFER, "bad buffer"),
    TUTTI_CLASS(COUNT, "bad count"),
    TUTTI_CLASS(TYPE, "bad datatype"),
    TUTTI_CLASS(TAG, "bad tag"),
    TUTTI_CLASS(COMM, "bad communicator"),
    TUTTI_CLASS(RANK, "bad rank"),
    TUTTI_CLASS(REQUEST, "bad request"),
    TUTTI_CLASS(ROOT, "bad root"),
    TUTTI_CLASS(GROUP, "bad group"),
    TUTTI_CLASS(OP, "bad operation"),
    TUTTI_CLASS(TOPOLOGY, "bad topology"),
    TUTTI_CLASS(DIMS, "bad dimensions"),
    TUTTI_CLASS(ARG, "bad argument"),
    TUTTI_CLASS(UNKNOWN, "unknown error"),
    TUTTI_CLASS(TRUNCATE, "message truncated"),
    TUTTI_CLASS(OTHER, "error of no other class"),
    TUTTI_CLASS(INTERN, "internal error"),
    TUTTI_CLASS(PENDING, "request still pending"),
    TUTTI_CLASS(IN_STATUS, "errors are in the statuses"),
    TUTTI_CLASS(ACCESS, "access denied"),
    TUTTI_CLASS(AMODE, "bad access mode"),
    TUTTI_CLASS(ASSERT, "bad assertion"),
    TUTTI_CLASS(BAD_FILE, "bad file name"),
    TUTTI_CLASS(BASE, "bad base address"),
    TUTTI_CLASS(CONVERSION, "conversion failed"),
    TUTTI_CLASS(DISP, "bad displacement"),
    TUTTI_CLASS(DUP_DATAREP, "representation defined twice"),
    TUTTI_CLASS(FILE_EXISTS, "file exists"),
    TUTTI_CLASS(FILE_IN_USE, "file in use"),
    TUTTI_CLASS(FILE, "bad file"),
    TUTTI_CLASS(INFO_KEY, "bad info key"),
    TUTTI_CLASS(INFO_NOKEY, "no such info key"),
    TUTTI_CLASS(INFO_VALUE, "bad info value"),
    TUTTI_CLASS(INFO, "bad info"),
    TUTTI_CLASS(IO, "input or output failed"),
    TUTTI_CLASS(KEYVAL, "bad attribute key"),
    TUTTI_CLASS(LOCKTYPE, "bad type of lock"),
    TUTTI_CLASS(NAME, "no such service"),
    TUTTI_CLASS(NO_MEM, "out of memory"),
    TUTTI_CLASS(NOT_SAME, "ranks disagree"),
    TUTTI_CLASS(NO_SPACE, "out of space"),
    TUTTI_CLASS(NO_SUCH_FILE, "no such file"),
    TUTTI_CLASS(PORT, "bad port"),
    TUTTI_CLASS(QUOTA, "over quota"),
    TUTTI_CLASS(READ_ONLY, "read only"),
    TUTTI_CLASS(RMA_ATTACH, "cannot attach memory"),
    TUTTI_CLASS(RMA_CONFLICT, "accesses conflict"),
    TUTTI_CLASS(RMA_RANGE, "outside the window"),
    TUTTI_CLASS(RMA_SHARED, "cannot share memory"),
    TUTTI_CLASS(RMA_SYNC, "wrong synchronisation"),
    TUTTI_CLASS(SERVICE, "bad service"),
    TUTTI_CLASS(SIZE, "bad size"),
    TUTTI_CLASS(SPAWN, "cannot spawn"),
    TUTTI_CLASS(UNSUPPORTED_DATAREP, "unsupported representation"),
    TUTTI_CLASS(UNSUPPORTED_OPERATION, "unsupported operation"),
    TUTTI_CLASS(WIN, "bad window"),
    TUTTI_CLASS(RMA_FLAVOR, "wrong flavour of window"),
    TUTTI_CLASS(PROC_ABORTED, "a process has aborted"),
    TUTTI_CLASS(VALUE_TOO_LARGE, "value too large"),
    TUTTI_CLASS(SESSION, "bad session"),
    TUTTI_CLASS(ERRHANDLER, "bad error handler"),
    TUTTI_CLASS(ABI, "incompatible interface"),
    TUTTI_CLASS(LASTCODE, "the last standard code"),
    std::pair<int, const char*>{MPIX_ERR_PROC_FAILED, "MPIX_ERR_PROC_FAILED: a process has gone"},
    std::pair<int, const char*>{MPIX_ERR_PROC_FAILED_PENDING,
                                "MPIX_ERR_PROC_FAILED_PENDING: a sender may have gone"},
    std::pair<int, const char*>{MPIX_ERR_REVOKED, "MPIX_ERR_REVOKED: communicator revoked"}};

#undef TUTTI_CLASS

struct error_code {
  int of_class;
  std::string text;
  /// What was last raised with this code, if anything.
  std::string latest;
};

struct error_codes : std::map<int, error_code> {
  error_codes() {
    for (const auto& [code, text] : standard_classes)
      emplace(code, error_code{code, text});
  }

  error_code& known(int code) {
    const auto found = find(code);
    if (found == end())
      fail(MPI_ERR_ARG, "{} is no error code", code);
    return found->second;
  }

  error_code& users(int code) {
    if (code <= MPI_ERR_LASTCODE)
      fail(MPI_ERR_ARG, "the error code {} is not the program's own", code);
    return known(code);
  }

  int add(std::optional<int> of_class) {
    const int code = rbegin()->first + 1;
    emplace(code, error_code{of_class.value_or(code)});
    return code;
  }
};

int class_of(errc code) {
  switch (code) {
  case errc::invalid_argument:
    return MPI_ERR_ARG;
  case errc::truncated:
    return MPI_ERR_TRUNCATE;
  case errc::mismatch:
    return MPI_ERR_NOT_SAME;
  case errc::peer_died:
  case errc::peer_left:
  case errc::peer_gave_up:
  case errc::unreachable:
  case errc::expelled:
    return MPIX_ERR_PROC_FAILED;
  case errc::revoked:
    return MPIX_ERR_REVOKED;
  case errc::out_of_bounds:
    return MPI_ERR_RMA_RANGE;
  case errc::out_of_resources:
    return MPI_ERR_NO_MEM;
  default:
    return MPI_ERR_OTHER;
  }
}

/// Keeps the text for `MPI_Error_string`, and returns it.
std::string note(const char* call, const problem& what) {
  const std::scoped_lock lock{bookkeeping};
  auto& codes = lasting<error_codes>();
  const auto known = codes.find(what.code);
  if (known == codes.end() || what.code == MPI_SUCCESS || what.code > MPI_ERR_LASTCODE)
    return fmt::format("{}: {} (code {})", call, what.cause, what.code);
  const std::string_view text = known->second.text;
  return known->second.latest =
             fmt::format("{}: {} ({})", call, what.cause, text.substr(0, text.find(':')));
}

/// Errors that concern no object are those of `MPI_COMM_SELF`. Before MPI 4 they were those of
/// `MPI_COMM_WORLD`, and so they are for a program that has set no handler on the former.
error_owner* owner_behind(void* handle) {
  object* const found = find_object(handle);
  if (found != nullptr && (found->kind == object_kind::comm || found->kind == object_kind::window))
    return static_cast<error_owner*>(found);
  auto* const self = static_cast<error_owner*>(find_object(MPI_COMM_SELF));
  const std::scoped_lock lock{bookkeeping};
  return self != nullptr && self->handler ? self
                                          : static_cast<error_owner*>(find_object(MPI_COMM_WORLD));
}

int invoke_handler(const char* call, const error_owner* owner, const problem& what) {
  const std::string text = note(call, what);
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

void error_class(int code, int* of_class) {
  const std::scoped_lock lock{bookkeeping};
  pointee(of_class) = lasting<error_codes>().known(code).of_class;
}

void error_string(int code, char* text, int* length) {
  const std::scoped_lock lock{bookkeeping};
  const auto& known = lasting<error_codes>().known(code);
  pointee(length) =
      store_text(text, MPI_MAX_ERROR_STRING, known.latest.empty() ? known.text : known.latest);
}

void add_error_class(int* made) {
  const std::scoped_lock lock{bookkeeping};
  pointee(made) = lasting<error_codes>().add({});
}

void add_error_code(int of_class, int* made) {
  const std::scoped_lock lock{bookkeeping};
  if (lasting<error_codes>().known(of_class).of_class != of_class)
    fail(MPI_ERR_ARG, "{} is a code, and not a class", of_class);
  pointee(made) = lasting<error_codes>().add(of_class);
}

void add_error_string(int code, const char* text) {
  const std::scoped_lock lock{bookkeeping};
  lasting<error_codes>().users(code).text = &pointee(text);
}

void remove_error_string(int code) {
  add_error_string(code, "");
}

void remove_error_code(int code) {
  const std::scoped_lock lock{bookkeeping};
  if (lasting<error_codes>().users(code).of_class == code)
    fail(MPI_ERR_ARG, "{} is a class, and not a code", code);
  lasting<error_codes>().erase(code);
}

void remove_error_class(int of_class) {
  const std::scoped_lock lock{bookkeeping};
  auto& codes = lasting<error_codes>();
  if (codes.users(of_class).of_class != of_class)
    fail(MPI_ERR_ARG, "{} is a code, and not a class", of_class);
  for (const auto& [code, each] : codes)
    if (each.of_class == of_class && code != of_class)
      fail(MPI_ERR_ARG, "the class {} still has the code {}", of_class, code);
  codes.erase(of_class);
}

void errhandler_free(MPI_Errhandler* handler) {
  take_back<handler_object>(handler, MPI_ERRHANDLER_NULL);
}

void comm_create_errhandler(MPI_Comm_errhandler_function* function, MPI_Errhandler* into) {
  auto made = make<handler_object>();
  made->for_comm = &pointee(function);
  hand_out(into, made);
}

void win_create_errhandler(MPI_Win_errhandler_function* function, MPI_Errhandler* into) {
  auto made = make<handler_object>();
  made->for_window = &pointee(function);
  hand_out(into, made);
}

void comm_set_errhandler(MPI_Comm comm, MPI_Errhandler handler) {
  comm_of(comm).set_handler(handler);
}

void win_set_errhandler(MPI_Win window, MPI_Errhandler handler) {
  window_behind(window).set_handler(handler);
}

void comm_get_errhandler(MPI_Comm comm, MPI_Errhandler* into) {
  hand_out(into, comm_of(comm).current_handler());
}

void win_get_errhandler(MPI_Win window, MPI_Errhandler* into) {
  hand_out(into, window_behind(window).current_handler());
}

void comm_call_errhandler(MPI_Comm comm, int code) {
  invoke_handler("MPI_Comm_call_errhandler", &comm_of(comm), {code, "raised by the program"});
}

void win_call_errhandler(MPI_Win window, int code) {
  invoke_handler("MPI_Win_call_errhandler", &window_behind(window),
                 {code, "raised by the program"});
}

} // namespace calls

} // namespace

void fail_formatted(int code, const char* cause, fmt::format_args args) {
  throw problem{code, fmt::vformat(cause, args)};
}

void fail(const error& why) {
  throw problem{class_of(why.code()), why.message()};
}

int store_text(char* into, std::size_t room, std::string_view text) {
  const auto length = text.copy(&pointee(into), room - 1);
  into[length] = '\0';
  return static_cast<int>(length);
}

int raise(const char* call, void* owner) noexcept {
  try {
    throw;
  } catch (const owned_problem& what) {
    return invoke_handler(call, what.owner ? what.owner.get() : owner_behind(owner), what);
  } catch (const problem& what) {
    return invoke_handler(call, owner_behind(owner), what);
  } catch (const std::bad_alloc&) {
    return invoke_handler(call, owner_behind(owner), {MPI_ERR_NO_MEM, "out of memory"});
  } catch (const std::exception& what) {
    return invoke_handler(call, owner_behind(owner), {MPI_ERR_OTHER, what.what()});
  }
}

int raise_unsupported(const char* call, void* owner) noexcept {
  return invoke_handler(call, owner_behind(owner),
                        {MPI_ERR_UNSUPPORTED_OPERATION, "Tutti does not support this call"});
}

int note_unsupported(const char* call) noexcept {
  note(call, {MPI_ERR_UNSUPPORTED_OPERATION, "Tutti does not support this call"});
  return MPI_ERR_UNSUPPORTED_OPERATION;
}

int last_error_code() {
  const std::scoped_lock lock{bookkeeping};
  return lasting<error_codes>().rbegin()->first;
}

void error_owner::set_handler(MPI_Errhandler given) {
  ref<handler_object> next{&object_of<handler_object>(given)};
  if (kind == object_kind::comm ? next->for_window != nullptr : next->for_comm != nullptr)
    fail(MPI_ERR_ERRHANDLER, "the handler was made for another kind of object");
  const std::scoped_lock lock{bookkeeping};
  handler.swap(next);
}

ref<handler_object> error_owner::current_handler() const {
  const std::scoped_lock lock{bookkeeping};
  return handler ? handler.get() : &object_of<handler_object>(MPI_ERRORS_ARE_FATAL);
}

} // namespace tutti::detail::mpi

#include "errors.entries"
