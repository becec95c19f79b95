# Compiles the manual's code. It is not linked: its pieces lean on names that are only declared.
if(TUTTI_SANITIZE)
  return()
endif()

file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/*.md)
add_custom_command(OUTPUT manual.cpp DEPENDS extract.awk ${pages} VERBATIM
  COMMAND awk -f ${CMAKE_CURRENT_SOURCE_DIR}/extract.awk ${pages} > manual.cpp)
add_library(manual OBJECT manual.cpp)
set_target_properties(manual PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_include_directories(manual PRIVATE . ${PROJECT_SOURCE_DIR}/apps/examples)
target_compile_options(manual PRIVATE
  -Wno-unused -Wno-unused-parameter -Wno-unused-result -Wno-empty-body)
target_link_libraries(manual PRIVATE tutti::mpi Boost::headers GTest::gtest)
