tutti_tests(remote tutti::tutti tutti_test_support)
target_sources(test_remote PRIVATE ../system/job.cpp)
set_target_properties(test_remote PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
