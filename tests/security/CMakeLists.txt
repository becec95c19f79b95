tutti_tests(security tutti::tutti tutti_sim OpenSSL::SSL tutti_test_job)
target_compile_definitions(test_security PRIVATE TUTTI_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
# The ranks in wiretap_test.cpp put a relay in the way of their own connections.
target_link_options(test_security PRIVATE LINKER:--wrap=connect)
