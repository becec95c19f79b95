# A program that used a sanitized library would need the sanitizer's own flags.
if(TUTTI_SANITIZE OR NOT TUTTI_INSTALL)
  return()
endif()

foreach(check serves_cmake serves_pkg_config serves_mpi_programs finds_its_plugins
              takes_a_transport_of_another_project takes_an_algorithm_of_another_project
              exports_only_the_api documents_every_option completes_commands_and_options
              makes_a_debian_package as_a_subproject_builds_only_the_library)
  add_test(NAME install.${check}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install_test.sh ${PROJECT_BINARY_DIR} ${check})
  set_tests_properties(install.${check} PROPERTIES TIMEOUT 120 SKIP_RETURN_CODE 77
    RESOURCE_LOCK install_manifest
    ENVIRONMENT "CXX=${CMAKE_CXX_COMPILER};CMAKE_PREFIX_PATH=${CMAKE_PREFIX_PATH}")
endforeach()
