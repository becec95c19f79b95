find_package(Threads REQUIRED)
find_package(Boost 1.74 REQUIRED)
find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto SSL)
find_package(fmt REQUIRED)
find_package(hwy REQUIRED)
find_package(tl-expected REQUIRED)
find_package(tomlplusplus REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc>=2)

include(${CMAKE_CURRENT_LIST_DIR}/caf.cmake)
if(NOT TARGET CAF::core)
  message(FATAL_ERROR "CAF was not found. Install libcaf-dev, or add its prefix to CMAKE_PREFIX_PATH.")
endif()

# The examples and the tests use what both versions of CAF have, and CAF 1 deprecates some of that.
if(CAF_VERSION VERSION_GREATER_EQUAL 1)
  set(any_caf_options -Wno-deprecated-declarations)
endif()
