// The rows of `tutti bench` over MPI. compare.py builds it once for each installed MPI.

#include "driver.hpp"

#define OMPI_SKIP_MPICXX 1
#define MPICH_SKIP_MPICXX 1
#include <mpi.h>

namespace {

/// The benchmark's `backend` over MPI, whose default error handler ends the job.
class mpi_backend {
public:
  mpi_backend() {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
  }

  int rank() const { return rank_; }
  int size() const { return size_; }

  void send(int to, int tag, std::span<const std::byte> data) {
    MPI_Send(data.data(), count(data), MPI_BYTE, to, tag, MPI_COMM_WORLD);
  }
  void receive(int from, int tag, std::span<std::byte> into) {
    MPI_Recv(into.data(), count(into), MPI_BYTE, from, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }

  void post_send(int to, int tag, std::span<const std::byte> data) {
    MPI_Isend(data.data(), count(data), MPI_BYTE, to, tag, MPI_COMM_WORLD, &posted_.emplace_back());
  }
  void post_receive(int from, int tag, std::span<std::byte> into) {
    MPI_Irecv(into.data(), count(into), MPI_BYTE, from, tag, MPI_COMM_WORLD,
              &posted_.emplace_back());
  }
  void wait_posted() {
    MPI_Waitall(count(posted_), posted_.data(), MPI_STATUSES_IGNORE);
    posted_.clear();
  }

  void barrier() { MPI_Barrier(MPI_COMM_WORLD); }
  void broadcast(int root, std::span<std::byte> data) {
    MPI_Bcast(data.data(), count(data), MPI_BYTE, root, MPI_COMM_WORLD);
  }
  void allreduce_sum(std::span<const float> input, std::span<float> output) {
    MPI_Allreduce(input.data(), output.data(), count(input), MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
  }
  void alltoall(std::span<const std::byte> input, std::span<std::byte> output) {
    const int each = count(input.first(input.size() / size_));
    MPI_Alltoall(input.data(), each, MPI_BYTE, output.data(), each, MPI_BYTE, MPI_COMM_WORLD);
  }
  double largest(double value) {
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return value;
  }

private:
  static int count(const auto& elements) {
    if (elements.size() > std::numeric_limits<int>::max()) [[unlikely]]
      bench::fail("MPI counts elements in an int, and this row has more");
    return static_cast<int>(elements.size());
  }

  int rank_ = 0;
  int size_ = 0;
  std::vector<MPI_Request> posted_;
};

} // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  mpi_backend net;
  const int status = bench::run(net, {argv + 1, argv + argc});
  MPI_Finalize();
  return status;
}
