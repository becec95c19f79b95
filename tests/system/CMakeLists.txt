tutti_tests(system tutti::shared tutti_test_support)
target_compile_definitions(test_system PRIVATE TUTTI_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                           TUTTI_STAR_FOLDER="$<TARGET_FILE_DIR:tutti_star>")
if(TUTTI_SANITIZE MATCHES undefined)
  target_compile_definitions(test_system PRIVATE TUTTI_UBSAN)
endif()
add_dependencies(test_system tutti-bench tutti-costs tutti-training tutti_star)

# Compiled once for the folders that share it, as it includes CAF. Each links a Tutti of its choice.
add_library(tutti_test_job OBJECT job.cpp)
target_include_directories(tutti_test_job PRIVATE
  $<TARGET_PROPERTY:tutti_shared,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(tutti_test_job PUBLIC tutti_test_support GTest::gtest)
