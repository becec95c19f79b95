add_executable(tutti-bench tutti_bench.cpp tutti_actors.cpp tutti_services.cpp)
target_link_libraries(tutti-bench PRIVATE tutti::tutti)

add_executable(tutti-costs costs.cpp)
target_link_libraries(tutti-costs PRIVATE tutti::tutti)

add_executable(tutti-growth growth.cpp)
target_link_libraries(tutti-growth PRIVATE tutti::testing)

add_executable(tutti-detection detection.cpp)
target_link_libraries(tutti-detection PRIVATE tutti::tutti)

# compare.py builds this one.
get_target_property(caf_core CAF::core LOCATION)
cmake_path(GET caf_core PARENT_PATH caf_libraries)
find_library(CAF_IO_LIBRARY caf_io PATHS ${caf_libraries} NO_DEFAULT_PATH)
if(CAF_IO_LIBRARY)
  add_executable(caf-bench EXCLUDE_FROM_ALL caf_bench.cpp)
  target_link_libraries(caf-bench PRIVATE ${CAF_IO_LIBRARY} CAF::core Threads::Threads)
endif()

# compare.py builds this program once for each MPI. The target only shows it to clang-tidy.
add_executable(mpi-bench EXCLUDE_FROM_ALL mpi_bench.cpp)
target_link_libraries(mpi-bench PRIVATE tutti::mpi)

# Likewise, but the tests also run this one.
add_executable(mpi-patterns EXCLUDE_FROM_ALL patterns/main.cpp)
target_link_libraries(mpi-patterns PRIVATE tutti::mpi Threads::Threads)
