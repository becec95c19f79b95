# Compiles the public headers as a user does. No sanitizer would add anything to that.
if(TUTTI_SANITIZE)
  return()
endif()

set(includes "$<TARGET_PROPERTY:tutti_testing,INTERFACE_INCLUDE_DIRECTORIES>")
set(system_includes "$<TARGET_PROPERTY:CAF::core,INTERFACE_INCLUDE_DIRECTORIES>")
foreach(compiler g++ clang++-19)
  foreach(check are_clean name_a_misuse)
    add_test(NAME headers.${check}.${compiler} COMMAND_EXPAND_LISTS
      COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/headers_test.sh ${check} ${compiler}
              "-I$<JOIN:${includes},;-I>" -I${PROJECT_BINARY_DIR}/${tutti_plugin_subfolder}/mpi/include
              "-isystem$<JOIN:$<FILTER:${system_includes},EXCLUDE,^/usr/include$>;${CMAKE_CURRENT_BINARY_DIR},;-isystem>")
    set_tests_properties(headers.${check}.${compiler} PROPERTIES TIMEOUT 120 SKIP_RETURN_CODE 77)
  endforeach()
endforeach()
