# Defines CAF::core, if CAF is found. An installed Tutti looks for it in the same way.
if(NOT TARGET CAF::core)
  find_package(CAF QUIET CONFIG COMPONENTS core)
endif()

# Debian's CAF comes without a CMake package.
if(NOT TARGET CAF::core)
  find_path(CAF_INCLUDE_DIR caf/all.hpp)
  find_library(CAF_CORE_LIBRARY caf_core)
  if(CAF_INCLUDE_DIR AND CAF_CORE_LIBRARY)
    add_library(CAF::core UNKNOWN IMPORTED)
    set_target_properties(CAF::core PROPERTIES
      IMPORTED_LOCATION ${CAF_CORE_LIBRARY}
      INTERFACE_INCLUDE_DIRECTORIES ${CAF_INCLUDE_DIR})
  endif()
endif()
