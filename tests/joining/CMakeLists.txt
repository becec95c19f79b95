tutti_tests(joining tutti::tutti tutti_runtime_internal tutti_test_support)
target_compile_definitions(test_joining PRIVATE
  TUTTI_MEMBER="$<TARGET_FILE:test_joining>" TUTTI_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
