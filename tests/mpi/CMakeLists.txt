tutti_tests(mpi tutti::mpi tutti_test_support)
target_compile_definitions(test_mpi PRIVATE TUTTI_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                           TUTTI_CMAKE="${CMAKE_COMMAND}")
