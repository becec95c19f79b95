#include "apps/mpi/communicators/together.hpp"

#include <climits>

namespace tutti::detail::mpi {

void on_all_or_none(const communicator& ranks, const std::function<void()>& step) {
  std::optional<mpi_error> own;
  try {
    step();
  } catch (const mpi_error& what) {
    own = what;
  } catch (const std::bad_alloc&) {
    own = {MPI_ERR_NO_MEM, "out of memory"};
  }
  int first = own ? ranks.rank().value() : INT_MAX;
  must(ranks.allreduce(std::span{&first, 1}, min).wait());
  if (first == INT_MAX)
    return;
  struct {
    int code;
    std::array<char, MPI_MAX_ERROR_STRING> cause;
  } told{};
  if (own) {
    told.code = own->code;
    store_text(told.cause.data(), told.cause.size(), own->cause);
  }
  must(ranks.broadcast(first, std::span{&told, 1}).wait());
  if (own)
    throw mpi_error{*own};
  fail(told.code, "on rank {}, {}", first, told.cause.data());
}

} // namespace tutti::detail::mpi
