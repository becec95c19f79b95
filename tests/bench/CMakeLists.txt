tutti_tests(bench tutti_test_support)
target_include_directories(test_bench PRIVATE ${PROJECT_SOURCE_DIR}/apps)
add_dependencies(test_bench tutti-bench tutti-growth)

add_test(NAME bench.method COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/method_test.py)
set_tests_properties(bench.method PROPERTIES TIMEOUT 60
                     ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/apps/bench)
