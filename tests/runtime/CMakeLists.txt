tutti_tests(runtime tutti_runtime_internal hwy::hwy rapidcheck)
target_compile_definitions(test_runtime PRIVATE TUTTI_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
tutti_plugin(sample SOURCES plugins/sample.cpp FOR test_runtime)
