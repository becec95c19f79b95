# Reads the libraries' headers once for the whole build, and not once for each file. Only Clang can
# share them among targets whose definitions differ. Include this after the last target.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  message(FATAL_ERROR "TUTTI_PRECOMPILE_HEADERS needs Clang")
endif()

set(headers algorithm chrono deque filesystem fstream functional future list map memory mutex random
    set span thread variant boost/intrusive/list.hpp boost/intrusive/set.hpp fmt/format.h
    tl/expected.hpp caf/all.hpp)
set(holders tutti_headers)
if(TUTTI_BUILD_TESTS)
  list(APPEND holders tutti_test_headers)
endif()

file(CONFIGURE OUTPUT empty.cpp CONTENT "")
foreach(holder IN LISTS holders)
  add_library(${holder} OBJECT ${PROJECT_BINARY_DIR}/empty.cpp)
  target_compile_options(${holder} PRIVATE -fPIC)
  target_link_libraries(${holder} PRIVATE CAF::core Boost::headers fmt::fmt tl::expected)
  if(holder STREQUAL tutti_test_headers)
    target_link_libraries(${holder} PRIVATE GTest::gmock)
    list(APPEND headers gmock/gmock.h)
  endif()
  list(TRANSFORM headers REPLACE ".+" "$<$<COMPILE_LANGUAGE:CXX>:<\\0$<ANGLE-R>>"
       OUTPUT_VARIABLE included)
  target_precompile_headers(${holder} PRIVATE ${included})
endforeach()

function(tutti_share_headers folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    get_target_property(libraries ${target} LINK_LIBRARIES)
    if(type MATCHES "^(EXECUTABLE|STATIC_LIBRARY)$" OR target STREQUAL tutti_test_job)
      set(holder tutti_headers)
      if(libraries MATCHES GTest::gmock)
        set(holder tutti_test_headers)
      endif()
      target_compile_options(${target} PRIVATE -fPIC)
      target_precompile_headers(${target} REUSE_FROM ${holder})
    endif()
  endforeach()
  get_directory_property(folders DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(inner IN LISTS folders)
    tutti_share_headers(${inner})
  endforeach()
endfunction()

tutti_share_headers(${PROJECT_SOURCE_DIR})
