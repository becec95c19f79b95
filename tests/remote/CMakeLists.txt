tutti_tests(remote tutti::tutti tutti_test_support)
target_sources(test_remote PRIVATE ../system/job.cpp)
