# The cluster services in virtual time. Those with threads and sockets are in tests/remote/.
tutti_tests(cluster tutti_testing_shared)
