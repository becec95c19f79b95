# A project that knows only MPI. The tests configure it with Tutti's wrappers.
cmake_minimum_required(VERSION 3.25)
project(ring C)
find_package(MPI 5.0 REQUIRED)
add_executable(ring ring.c)
target_link_libraries(ring PRIVATE MPI::MPI_C)
