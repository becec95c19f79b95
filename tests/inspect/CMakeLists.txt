find_package(nlohmann_json REQUIRED)

tutti_tests(inspect tutti_whole tutti_test_support nlohmann_json::nlohmann_json)

add_executable(inspected_rank programs/inspected_rank.cpp)
set_target_properties(inspected_rank PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(inspected_rank PRIVATE tutti::tutti)
add_dependencies(test_inspect inspected_rank)
target_compile_definitions(test_inspect PRIVATE
  TUTTI_INSPECTED_RANK="$<TARGET_FILE:inspected_rank>" TUTTI_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
