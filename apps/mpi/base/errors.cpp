#include "apps/mpi/base/errors.hpp"

namespace tutti::detail::mpi {

namespace {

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

} // namespace tutti::detail::mpi
