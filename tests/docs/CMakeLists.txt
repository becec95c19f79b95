if(TUTTI_SANITIZE)
  return()
endif()

set(check python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/check_pages.py)
add_test(NAME docs.links_resolve COMMAND ${check} links ${PROJECT_SOURCE_DIR})
add_test(NAME docs.tutorials_quote_their_programs COMMAND ${check} quotes ${PROJECT_SOURCE_DIR})
set_tests_properties(docs.links_resolve docs.tutorials_quote_their_programs PROPERTIES TIMEOUT 60)

# Compiles the manual's code. It is not linked: its pieces lean on names that are only declared.
# The tutorials are left out, since their code is that of programs.
file(GLOB_RECURSE pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/*.md)
list(FILTER pages EXCLUDE REGEX "/docs/tutorials/[^/]*$")
add_custom_command(OUTPUT manual.cpp DEPENDS extract.awk ${pages} VERBATIM
  COMMAND awk -f ${CMAKE_CURRENT_SOURCE_DIR}/extract.awk ${pages} > manual.cpp)
add_library(manual OBJECT manual.cpp)
set_target_properties(manual PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_include_directories(manual PRIVATE . ${PROJECT_SOURCE_DIR}/apps/examples)
target_compile_options(manual PRIVATE
  -Wno-unused -Wno-unused-parameter -Wno-unused-result -Wno-empty-body)
target_link_libraries(manual PRIVATE tutti::mpi tutti_testing_shared Boost::headers GTest::gtest)
