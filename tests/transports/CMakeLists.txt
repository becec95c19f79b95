tutti_tests(transports tutti_sim)
