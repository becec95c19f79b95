tutti_tests(rails tutti_whole tutti_test_job)
target_compile_definitions(test_rails PRIVATE TUTTI_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
