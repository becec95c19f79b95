#pragma once

// What a pattern is, and what all patterns share. Rows have the form that rows.hpp describes.

#include "../driver.hpp"
#include "../mpi_backend.hpp"

namespace bench::patterns {

/// What a pattern is given to time one row with.
struct trial {
  mpi_backend& net;
  timing& how;
  std::size_t size; ///< The number at the end of the row's name: bytes, or a server's clients.
};

/// What follows a pattern's name in the name of a row. `words` is a size that 8 divides.
enum class suffix { none, bytes, words, clients };

struct pattern {
  std::string_view name;
  suffix takes;
  /// All ranks call it together. It returns nanoseconds, on rank 0 at least.
  double (*time)(const trial&);
  /// How many times its size a rank allocates, beside at most three for each rank of the job.
  int copies = 4;
  bool threads = false; ///< It needs `MPI_THREAD_MULTIPLE`.
};

/// Times a row that is made from the trial and the constants given.
template <class Row, auto... Arguments>
double time_row(const trial& at) {
  return measure(at.net, at.how, Row{at, Arguments...});
}

/// Times a row that has no state.
template <class Row>
double time_plain(const trial& at) {
  return measure(at.net, at.how, Row{});
}

inline constexpr int root = 0;

inline int left_of(const mpi_backend& net) {
  return (net.rank() + net.size() - 1) % net.size();
}

inline int right_of(const mpi_backend& net) {
  return (net.rank() + 1) % net.size();
}

/// The number for the payload that `sender` writes in step `serial`.
inline std::uint64_t stamp(const mpi_backend& net, std::uint64_t serial, int sender) {
  return serial * net.size() + sender;
}

inline void expect_equal(std::uint64_t got, std::uint64_t wanted, const char* what) {
  if (got != wanted) [[unlikely]]
    fail(what + (" is " + std::to_string(got)) + " and not " + std::to_string(wanted));
}

/// Seconds on the monotonic clock, which the ranks of one host share.
inline double now() {
  return std::chrono::duration<double>{std::chrono::steady_clock::now().time_since_epoch()}.count();
}

inline void spin_until(double deadline) {
  while (now() < deadline) {
  }
}

/// Computes for about as long as it takes to send `bytes` on one host, and then waits for the
/// requests. The work is fixed and not the time, so a library pays for any CPU that it takes.
inline void compute_and_wait(std::size_t bytes, std::span<MPI_Request> requests) {
  volatile std::uint64_t kept = bytes;
  std::uint64_t state = kept;
  for (std::size_t i = 0; i < 500 + bytes / 16; ++i)
    state = state * state + i;
  kept = state;
  MPI_Waitall(count(requests), requests.data(), MPI_STATUSES_IGNORE);
}

} // namespace bench::patterns
