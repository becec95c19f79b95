tutti_tests(recovery tutti_whole)
