// The rows of `tutti bench` over MPI. compare.py builds it once for each installed MPI.

#include "driver.hpp"
#include "mpi_backend.hpp"

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  bench::mpi_backend net;
  const int status = bench::run(net, {argv + 1, argv + argc});
  MPI_Finalize();
  return status;
}
