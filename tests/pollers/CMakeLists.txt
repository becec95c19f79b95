tutti_tests(pollers tutti_whole tutti_test_job)
target_compile_definitions(test_pollers PRIVATE TUTTI_TWO_SOCKETS="${CMAKE_CURRENT_SOURCE_DIR}/two_sockets.xml")
