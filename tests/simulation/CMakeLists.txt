tutti_tests(simulation tutti_whole)
