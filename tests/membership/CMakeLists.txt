tutti_tests(membership tutti_collectives_internal tutti_test_job)
target_include_directories(test_membership PRIVATE ${PROJECT_SOURCE_DIR}/actors/src)
target_compile_definitions(test_membership PRIVATE TUTTI_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
