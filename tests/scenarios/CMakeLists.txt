# The ranks of the scenarios. It lies beside `tutti`, where a scenario finds it by name.
file(GLOB roles CONFIGURE_DEPENDS programs/*.cpp)
add_executable(scenario-rank ${roles})
tutti_compile_by_folder(scenario-rank)
target_link_libraries(scenario-rank PRIVATE tutti::shared tutti_test_support GTest::gmock)

tutti_tests(scenarios tutti::shared tutti_test_job)
target_compile_definitions(test_scenarios PRIVATE TUTTI_SCENARIOS="${CMAKE_CURRENT_SOURCE_DIR}")
add_dependencies(test_scenarios scenario-rank tutti-kv tutti-kv-server)

add_executable(soak-rank soak/rank.cpp)
target_link_libraries(soak-rank PRIVATE tutti::shared)
