file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(tutti_test_support STATIC ${sources})
target_include_directories(tutti_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_compile_definitions(tutti_test_support PUBLIC
  TUTTI_BIN_DIR="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
add_dependencies(tutti_test_support tutti_cli)
