tutti_tests(collectives tutti_collectives_internal)

# Of these tests, only the offload provider's have threads. The preset leaves out the others by name.
if(TUTTI_SANITIZE STREQUAL thread)
  add_test(NAME offload.over_a_mock COMMAND test_collectives --gtest_filter=offload.*)
  set_tests_properties(offload.over_a_mock PROPERTIES TIMEOUT 120)
endif()
