# The ranks that the tests launch.
foreach(program exchanging_rank scripted_rank)
  add_executable(${program} programs/${program}.cpp)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_link_libraries(${program} PRIVATE tutti_runtime_internal)
endforeach()

tutti_tests(cli tutti_test_support tutti_runtime_internal)
target_compile_definitions(test_cli PRIVATE
  TUTTI_SCRIPTED_RANK="$<TARGET_FILE:scripted_rank>"
  TUTTI_EXCHANGING_RANK="$<TARGET_FILE:exchanging_rank>" TUTTI_VERSION="${PROJECT_VERSION}")
add_dependencies(test_cli exchanging_rank scripted_rank)
