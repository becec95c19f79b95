tutti_tests(collectives tutti_whole)

# Of these tests, only the offload provider's have threads.
if(TUTTI_SANITIZE STREQUAL thread)
  set_property(TARGET test_collectives PROPERTY SOURCES offload_test.cpp)
endif()
