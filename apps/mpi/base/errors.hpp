#pragma once

// Inside the library a failure is thrown as an `mpi_error`. Each entry point catches it, calls an
// error handler and returns the code. The checks of arguments that all calls share are here too.

#include <tutti/error.hpp>

#include <fmt/core.h>
#include <mpi.h>

#include <optional>
#include <span>
#include <utility>

namespace tutti::detail::mpi {

/// An MPI error code, and a sentence on what went wrong.
struct mpi_error {
  int code;
  std::string cause;
};

[[noreturn, gnu::cold]] void fail_formatted(int code, const char* cause, fmt::format_args args);

/// Throws an `mpi_error` whose cause is formatted from `cause` and `args`.
template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(int code, const char* cause, Args... args) {
  fail_formatted(code, cause, fmt::make_format_args(args...));
}

[[noreturn, gnu::cold]] void fail(const error& why);

/// The value of a result of Tutti's. Throws its error as an `mpi_error`.
template <class T>
[[gnu::always_inline]] inline T must(result<T>&& outcome) {
  if (!outcome) [[unlikely]]
    fail(outcome.error());
  if constexpr (!std::is_void_v<T>)
    return std::move(*outcome);
}

/// What a pointer argument points to. Fails if it is null.
template <class T>
[[gnu::always_inline]] inline T& pointee(T* argument) {
  if (argument == nullptr) [[unlikely]]
    fail(MPI_ERR_ARG, "a pointer is null");
  return *argument;
}

/// An array argument as a span. Fails for a negative count, or for elements at null.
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

/// Copies as much of `text` as fits `capacity` with a terminator, and returns that length.
int store_text(char* into, std::size_t capacity, std::string_view text);

/// Describes a failure of `call`, and keeps the text for `MPI_Error_string`.
std::string record_error(const char* call, const mpi_error& what);

/// The highest error code in use.
int last_error_code();

/// Runs steps that are all due even if one fails, and keeps the first error for `report`. That way
/// a dead rank leaves no epoch half open and no living rank waiting.
class first_error {
public:
  void operator()(auto step) {
    try {
      step();
    } catch (const mpi_error& what) {
      if (!first_)
        first_ = what;
    }
  }

  void report() const {
    if (first_)
      throw mpi_error{*first_};
  }

private:
  std::optional<mpi_error> first_;
};

} // namespace tutti::detail::mpi
