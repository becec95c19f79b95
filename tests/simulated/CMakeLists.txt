# Features of the public API that are quickest to check in virtual time.
tutti_tests(simulated tutti_testing_shared)
