tutti_tests(windows tutti_whole)
