tutti_tests(simulation tutti_collectives_internal)
target_include_directories(test_simulation PRIVATE ${PROJECT_SOURCE_DIR}/actors/src)
