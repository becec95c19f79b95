# The rank that the bootstrap tests launch.
add_executable(exchanging_rank programs/exchanging_rank.cpp)
set_target_properties(exchanging_rank PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(exchanging_rank PRIVATE tutti_runtime_internal)

tutti_tests(cli tutti_test_support tutti_runtime_internal)
target_compile_definitions(test_cli PRIVATE
  TUTTI_EXCHANGING_RANK="$<TARGET_FILE:exchanging_rank>" TUTTI_VERSION="${PROJECT_VERSION}")
add_dependencies(test_cli exchanging_rank)
