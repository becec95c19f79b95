tutti_tests(remote tutti::shared tutti_test_job)
