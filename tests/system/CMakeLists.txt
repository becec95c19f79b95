tutti_tests(system tutti::tutti tutti_test_support)
target_compile_definitions(test_system PRIVATE TUTTI_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
add_dependencies(test_system tutti-bench tutti-costs tutti-training)
