tutti_tests(bench tutti_test_support)
target_include_directories(test_bench PRIVATE ${PROJECT_SOURCE_DIR}/apps)
add_dependencies(test_bench tutti-bench tutti-growth mpi-patterns)

add_test(NAME bench.method COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/method_test.py)
add_test(NAME bench.patterns COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/patterns_test.py
                                     $<TARGET_FILE:tutti_cli> $<TARGET_FILE:mpi-patterns>)
set_tests_properties(bench.method bench.patterns PROPERTIES TIMEOUT 120
                     ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/apps/bench)
