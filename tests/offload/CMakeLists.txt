# These need UCC, which `./dev test-offload` installs.
if(TARGET tutti_ucc)
  tutti_tests(offload tutti::tutti tutti_test_job)
  set(other_ucx false)
  if(TARGET tutti_ucx AND TUTTI_UCC_PREFIX AND NOT TUTTI_UCX_PREFIX)
    set(other_ucx true)
  endif()
  target_compile_definitions(test_offload PRIVATE TUTTI_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                             TUTTI_HAS_OTHER_UCX=${other_ucx})
endif()
