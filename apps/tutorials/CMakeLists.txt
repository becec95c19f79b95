# The programs of docs/tutorials/. A test checks that the pages quote them exactly.
add_executable(tutorial-actors actors.cpp)
target_link_libraries(tutorial-actors PRIVATE tutti::tutti)

add_executable(tutorial-server server.cpp)
target_link_libraries(tutorial-server PRIVATE tutti::tutti)

if(TUTTI_BUILD_TESTS)
  find_package(GTest REQUIRED GLOBAL)
  add_executable(tutorial-test counter_test.cpp)
  target_link_libraries(tutorial-test PRIVATE tutti::testing GTest::gtest_main)
endif()
