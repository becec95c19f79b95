tutti_layer(collectives ON actors
  FOLDERS algorithms communicator engine providers recovery ../apps/testing)

# The fixture is a header, so only a project that uses it needs GoogleTest.
add_library(tutti_testing INTERFACE)
add_library(tutti::testing ALIAS tutti_testing)
target_link_libraries(tutti_testing INTERFACE tutti_collectives
                      $<TARGET_NAME_IF_EXISTS:GTest::gtest>)

add_subdirectory(plugins/ucc)
