tutti_tests(remote tutti::tutti tutti_test_job)
