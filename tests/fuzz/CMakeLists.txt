set(libraries tutti_whole)

tutti_tests(fuzz ${libraries})
target_compile_definitions(test_fuzz PRIVATE TUTTI_SAVED_INPUTS="${CMAKE_CURRENT_SOURCE_DIR}/saved")

# For run.sh.
if(TUTTI_SANITIZE MATCHES fuzzer)
  file(GLOB targets CONFIGURE_DEPENDS *_target.cpp)
  add_executable(tutti-fuzzer ${targets} memory_limit.cpp libfuzzer/main.cpp)
  tutti_compile_by_folder(tutti-fuzzer)
  target_include_directories(tutti-fuzzer PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(tutti-fuzzer PRIVATE ${libraries} GTest::gtest)
  target_link_options(tutti-fuzzer PRIVATE -fsanitize=fuzzer)
endif()
