#pragma once

// Inside the layer a failure is thrown as a `problem`. Each entry point catches it, and turns it
// into a call of an error handler and a code.

#include <tutti/error.hpp>

#include <fmt/core.h>
#include <mpi.h>

#include <span>
#include <utility>

namespace tutti::detail::mpi {

struct problem {
  int code;
  std::string cause;
};

[[noreturn, gnu::cold]] void fail_formatted(int code, const char* cause, fmt::format_args args);

template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(int code, const char* cause, Args... args) {
  fail_formatted(code, cause, fmt::make_format_args(args...));
}

[[noreturn, gnu::cold]] void fail(const error& why);

template <class T>
[[gnu::always_inline]] inline T must(result<T>&& outcome) {
  if (!outcome) [[unlikely]]
    fail(outcome.error());
  if constexpr (!std::is_void_v<T>)
    return std::move(*outcome);
}

/// What an argument points to, which must be something.
template <class T>
[[gnu::always_inline]] inline T& pointee(T* argument) {
  if (argument == nullptr) [[unlikely]]
    fail(MPI_ERR_ARG, "a pointer is null");
  return *argument;
}

/// An array argument.
template <class T>
std::span<T> array_of(T* first, MPI_Count count) {
  if (count < 0) [[unlikely]]
    fail(MPI_ERR_COUNT, "the count is {}", count);
  return {count == 0 ? first : &pointee(first), static_cast<std::size_t>(count)};
}

/// Stores a number, or `MPI_UNDEFINED` if it is too large for the caller's type.
template <class Count>
void store_count(Count* into, MPI_Count value) {
  pointee(into) = std::in_range<Count>(value) ? static_cast<Count>(value) : Count{MPI_UNDEFINED};
}

/// Copies as much of `text` as fits `room` with a terminator, and returns that length.
int store_text(char* into, std::size_t room, std::string_view text);

/// Hands the exception in flight to the handler of `owner`, which is the handle of a communicator
/// or a window, or null. Returns the code.
[[gnu::cold]] int raise(const char* call, void* owner) noexcept;
[[gnu::cold]] int raise_unsupported(const char* call, void* owner) noexcept;

/// Returns the code without calling a handler.
int note_unsupported(const char* call) noexcept;

enum class abort_scope : std::uint8_t { process, job };

[[noreturn]] void abort_process(int status, std::string_view why, abort_scope scope);

/// Whether this thread has ever called MPI. Below `MPI_THREAD_MULTIPLE`, no other runs a user's
/// operation.
[[gnu::tls_model("initial-exec")]] inline constinit thread_local bool has_called_mpi = false;

/// The highest code in use.
int last_error_code();

} // namespace tutti::detail::mpi

// A profiling library replaces MPI_Name and calls PMPI_Name.
#define TUTTI_MPI_ENTRY(type, name, parameters)                                                    \
  extern "C"                                                                                       \
      [[gnu::visibility("default"), gnu::weak, gnu::alias("P" #name)]] type name parameters;       \
  extern "C" [[gnu::visibility("default")]] type P##name parameters

// Inlines all that a much used entry point calls. Its rarer paths must be marked `noinline`.
#define TUTTI_MPI_FLATTEN(name) extern "C" [[gnu::flatten]] decltype(P##name) P##name

#define TUTTI_MPI_TRY(name, owner, call)                                                           \
  try {                                                                                            \
    tutti::detail::mpi::has_called_mpi = true;                                                     \
    (call);                                                                                        \
    return MPI_SUCCESS;                                                                            \
  } catch (...) {                                                                                  \
    return tutti::detail::mpi::raise((name), (owner));                                             \
  }
