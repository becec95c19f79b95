# Defines tutti::tutti, tutti::testing, tutti::plugin and, if the apps were installed, tutti::mpi.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
find_dependency(tl-expected)

include(${CMAKE_CURRENT_LIST_DIR}/caf.cmake)
if(NOT TARGET CAF::core)
  set(tutti_FOUND FALSE)
  set(tutti_NOT_FOUND_MESSAGE
      "Tutti needs CAF. Install libcaf-dev, or add its prefix to CMAKE_PREFIX_PATH.")
  return()
endif()

include(${CMAKE_CURRENT_LIST_DIR}/tuttiTargets.cmake)

if(NOT TARGET tutti::shared)
  add_library(tutti::shared INTERFACE IMPORTED)
  target_link_libraries(tutti::shared INTERFACE tutti::tutti)
endif()
