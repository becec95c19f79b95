// The table of error classes and codes, with their texts. Any thread may use it.

#include "apps/mpi/base/errors.hpp"

#include "apps/mpi/base/object.hpp"

#include <map>

namespace tutti::detail::mpi {

namespace {

#define TUTTI_CLASS(name, text) {MPI_ERR_##name, "MPI_ERR_" #name ": " text}

constexpr std::pair<int, const char*> standard_classes[] = {
    {MPI_SUCCESS, "MPI_SUCCESS: no error"},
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
    {MPIX_ERR_PROC_FAILED, "MPIX_ERR_PROC_FAILED: a process has gone"},
    {MPIX_ERR_PROC_FAILED_PENDING, "MPIX_ERR_PROC_FAILED_PENDING: a sender may have gone"},
    {MPIX_ERR_REVOKED, "MPIX_ERR_REVOKED: communicator revoked"}};

#undef TUTTI_CLASS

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

struct error_code {
  int of_class;
  std::string text;
  /// The text of the last error that was raised with this code, if any.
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

  error_code& user_defined(int code) {
    if (code <= MPI_ERR_LASTCODE)
      fail(MPI_ERR_ARG, "the error code {} is not the program's own", code);
    return known(code);
  }

  void remove(int code) {
    if (!known(code).text.empty())
      fail(MPI_ERR_ARG, "{} still has a string; call MPI_Remove_error_string first", code);
    erase(code);
  }

  int add(std::optional<int> of_class) {
    const int code = rbegin()->first + 1;
    emplace(code, error_code{of_class.value_or(code)});
    return code;
  }
};

namespace calls {

void error_class(int code, int* of_class) {
  const std::scoped_lock lock{global_mutex};
  pointee(of_class) = never_destroyed<error_codes>().known(code).of_class;
}

void error_string(int code, char* text, int* length) {
  const std::scoped_lock lock{global_mutex};
  const auto& known = never_destroyed<error_codes>().known(code);
  pointee(length) =
      store_text(text, MPI_MAX_ERROR_STRING, known.latest.empty() ? known.text : known.latest);
}

void add_error_class(int* made) {
  const std::scoped_lock lock{global_mutex};
  pointee(made) = never_destroyed<error_codes>().add({});
}

void add_error_code(int of_class, int* made) {
  const std::scoped_lock lock{global_mutex};
  if (never_destroyed<error_codes>().known(of_class).of_class != of_class)
    fail(MPI_ERR_ARG, "{} is a code, and not a class", of_class);
  pointee(made) = never_destroyed<error_codes>().add(of_class);
}

void add_error_string(int code, const char* text) {
  const std::scoped_lock lock{global_mutex};
  never_destroyed<error_codes>().user_defined(code).text = &pointee(text);
}

void remove_error_string(int code) {
  add_error_string(code, "");
}

void remove_error_code(int code) {
  const std::scoped_lock lock{global_mutex};
  if (never_destroyed<error_codes>().user_defined(code).of_class == code)
    fail(MPI_ERR_ARG, "{} is a class, and not a code", code);
  never_destroyed<error_codes>().remove(code);
}

void remove_error_class(int of_class) {
  const std::scoped_lock lock{global_mutex};
  auto& codes = never_destroyed<error_codes>();
  if (codes.user_defined(of_class).of_class != of_class)
    fail(MPI_ERR_ARG, "{} is a code, and not a class", of_class);
  for (const auto& [code, each] : codes)
    if (each.of_class == of_class && code != of_class)
      fail(MPI_ERR_ARG, "the class {} still has the code {}", of_class, code);
  codes.remove(of_class);
}

} // namespace calls

} // namespace

void fail_formatted(int code, const char* cause, fmt::format_args args) {
  throw mpi_error{code, fmt::vformat(cause, args)};
}

void fail(const error& why) {
  throw mpi_error{class_of(why.code()), why.message()};
}

int store_text(char* into, std::size_t capacity, std::string_view text) {
  const auto length = text.copy(&pointee(into), capacity - 1);
  into[length] = '\0';
  return static_cast<int>(length);
}

std::string record_error(const char* call, const mpi_error& what) {
  const std::scoped_lock lock{global_mutex};
  auto& codes = never_destroyed<error_codes>();
  const auto known = codes.find(what.code);
  if (known == codes.end() || what.code == MPI_SUCCESS || what.code > MPI_ERR_LASTCODE)
    return fmt::format("{}: {} (code {})", call, what.cause, what.code);
  const std::string_view text = known->second.text;
  return known->second.latest =
             fmt::format("{}: {} ({})", call, what.cause, text.substr(0, text.find(':')));
}

int last_error_code() {
  const std::scoped_lock lock{global_mutex};
  return never_destroyed<error_codes>().rbegin()->first;
}

} // namespace tutti::detail::mpi

#include "errors.entries"
