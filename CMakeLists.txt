cmake_minimum_required(VERSION 3.25)
project(tutti VERSION 0.1.0 DESCRIPTION "A message-passing runtime for actors" LANGUAGES C CXX)

option(TUTTI_BUILD_APPS "Build the tutti command and the examples" ${PROJECT_IS_TOP_LEVEL})
option(TUTTI_BUILD_TESTS "Build the tests, which need the apps" ${PROJECT_IS_TOP_LEVEL})
option(TUTTI_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)
set(TUTTI_SANITIZE "" CACHE STRING "The value of -fsanitize=, such as thread or address,undefined")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(cmake/compiler.cmake)
include(cmake/dependencies.cmake)
include(cmake/layer.cmake)

add_subdirectory(runtime)
add_subdirectory(transports)
add_subdirectory(actors)
add_subdirectory(collectives)
add_library(tutti::tutti ALIAS tutti_collectives)

if(TUTTI_BUILD_APPS)
  add_subdirectory(apps)
endif()
if(TUTTI_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
