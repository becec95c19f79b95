tutti_tests(bench tutti_test_support)
target_include_directories(test_bench PRIVATE ${PROJECT_SOURCE_DIR}/apps)
add_dependencies(test_bench tutti-bench tutti-growth)
