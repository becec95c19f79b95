add_executable(tutti-bench tutti_bench.cpp)
target_link_libraries(tutti-bench PRIVATE tutti::tutti)

add_executable(tutti-costs costs.cpp)
target_link_libraries(tutti-costs PRIVATE tutti::tutti)

# compare.py builds this program once for each MPI. The target only shows it to clang-tidy.
find_package(MPI QUIET COMPONENTS C)
if(MPI_C_FOUND)
  add_executable(mpi-bench EXCLUDE_FROM_ALL mpi_bench.cpp)
  target_link_libraries(mpi-bench PRIVATE MPI::MPI_C)
endif()
