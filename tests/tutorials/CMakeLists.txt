tutti_tests(tutorials tutti_test_support)
target_compile_definitions(test_tutorials PRIVATE TUTTI_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
add_dependencies(test_tutorials tutorial-actors tutorial-server tutorial-test)
