# Hundreds of processes would starve the tests beside them.
set(test_properties RUN_SERIAL ON)
tutti_tests(scale tutti_test_job tutti_whole)
