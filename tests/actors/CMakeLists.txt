tutti_tests(actors tutti_whole rapidcheck)
