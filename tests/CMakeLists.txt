find_package(GTest REQUIRED GLOBAL)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

# Optimising test code takes longer than running it.
add_compile_options(-O0 ${any_caf_options})

# For tests that look inside the library, or simulate a job.
add_library(tutti_whole INTERFACE)
target_link_libraries(tutti_whole INTERFACE tutti_testing tutti_sim tutti_collectives_internal)

# Builds the .cpp files of the current folder into one test program, test_<name>.
function(tutti_tests name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(test_${name} ${sources})
  tutti_compile_by_folder(test_${name})
  set_target_properties(test_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_include_directories(test_${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(test_${name} PRIVATE ${ARGN} GTest::gmock_main)
  gtest_discover_tests(test_${name} TEST_PREFIX ${name}. NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST
                       PROPERTIES TIMEOUT 120 ${test_properties})
endfunction()

file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
if(TUTTI_SANITIZE STREQUAL thread)
  set(with_threads actors collectives conformance embedding inspect joining membership mpi pollers remote runtime
      support system transports)
  list(TRANSFORM with_threads APPEND /CMakeLists.txt OUTPUT_VARIABLE lists)
endif()
foreach(list IN LISTS lists)
  cmake_path(GET list PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
