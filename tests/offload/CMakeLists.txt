# These need UCC, which `./dev test-offload` installs.
if(TARGET tutti_ucc)
  tutti_tests(offload tutti::tutti tutti_test_support)
  target_sources(test_offload PRIVATE ../system/job.cpp)
  target_compile_definitions(test_offload PRIVATE TUTTI_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
endif()
