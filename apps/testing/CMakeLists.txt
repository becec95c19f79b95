# tutti::testing and the simulated network beneath it, which are no part of the production library.
add_library(tutti_testing STATIC cluster.cpp simulation.cpp
            ${PROJECT_SOURCE_DIR}/actors/caf/stepped_system.cpp)
add_library(tutti::testing ALIAS tutti_testing)
tutti_compile_by_folder(tutti_testing)
target_include_directories(tutti_testing PUBLIC include)
# The fixture is a header, so only a project that uses it needs GoogleTest.
target_link_libraries(tutti_testing PUBLIC tutti_collectives PRIVATE tutti_sim tutti_inside
                      INTERFACE $<TARGET_NAME_IF_EXISTS:GTest::gtest>)

# The same for programs that link libtutti.so.
add_library(tutti_testing_shared SHARED $<TARGET_OBJECTS:tutti_testing> $<TARGET_OBJECTS:tutti_sim>)
set_target_properties(tutti_testing_shared PROPERTIES
  OUTPUT_NAME tutti_testing LINKER_LANGUAGE CXX VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  INSTALL_RPATH $ORIGIN INSTALL_RPATH_USE_LINK_PATH ON)
target_include_directories(tutti_testing_shared PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(tutti_testing_shared PUBLIC tutti_shared PRIVATE fmt::fmt
                      INTERFACE $<TARGET_NAME_IF_EXISTS:GTest::gtest>)
tutti_export_only(tutti_testing_shared ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
if(NOT TUTTI_SANITIZE)
  target_link_options(tutti_testing_shared PRIVATE LINKER:-z,defs)
endif()
if(NOT TUTTI_INSTALL)
  set_target_properties(tutti_testing tutti_testing_shared PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
