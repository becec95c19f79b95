tutti_tests(actors tutti_collectives_internal rapidcheck)
target_include_directories(test_actors PRIVATE ${PROJECT_SOURCE_DIR}/actors/src)
