tutti_tests(simulator tutti_whole)
