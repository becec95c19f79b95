tutti_tests(conformance tutti_sim)
if(TUTTI_INSTALL)
  install(PROGRAMS $<TARGET_FILE:test_conformance> DESTINATION bin RENAME tutti-conformance OPTIONAL)
endif()
