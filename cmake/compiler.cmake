set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_compile_options(-Wall -Wextra -Wpedantic -Wconversion -Wno-sign-conversion
                    -Wno-missing-field-initializers -fno-semantic-interposition)
# GCC clears and copies small objects with string instructions, which take longer to start than a
# small message does to send.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_compile_options(-mstringop-strategy=libcall)
endif()
# Only Highway's headers are used. Its library would time the processor whenever a program starts.
add_link_options(LINKER:--as-needed)
# A thread that ends calls back into the library, which `dlclose` must therefore leave in place.
string(APPEND CMAKE_SHARED_LINKER_FLAGS " -Wl,-z,nodelete")
if(TUTTI_WARNINGS_AS_ERRORS)
  add_compile_options(-Werror)
endif()

if(TUTTI_USE_CCACHE)
  find_program(TUTTI_CCACHE ccache)
endif()
if(TUTTI_USE_CCACHE AND TUTTI_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Without these two, ccache passes over every file that uses a precompiled header.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros CCACHE_DEPEND=1
      ${TUTTI_CCACHE})
  add_compile_options("$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")
endif()

if(TUTTI_SANITIZE)
  add_compile_options(-fsanitize=${TUTTI_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${TUTTI_SANITIZE})
  add_compile_definitions(TUTTI_SANITIZED)
  add_compile_options(
    $<$<CXX_COMPILER_ID:Clang>:-fsanitize-ignorelist=${CMAKE_CURRENT_LIST_DIR}/sanitizer_ignorelist.txt>)
  # Some programs replace operator new, which Clang's TSan defines too. TSan's comes first, and wins.
  if(TUTTI_SANITIZE STREQUAL thread)
    add_link_options($<$<CXX_COMPILER_ID:Clang>:-Wl,--allow-multiple-definition>)
  endif()
  # Our only fences order memory between processes, which TSan does not follow anyway.
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)
endif()

# Compiles the files of each of a target's folders as one, since reading the headers that they share
# takes longer than the files themselves. So names in anonymous namespaces must differ in a folder.
function(tutti_compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_property(SOURCE ${source} PROPERTY UNITY_GROUP ${group})
  endforeach()
endfunction()

# Has a shared library export only the names in a version script of the linker's.
function(tutti_export_only target script)
  target_link_options(${target} PRIVATE LINKER:--version-script=${script})
  set_property(TARGET ${target} PROPERTY LINK_DEPENDS ${script})
endfunction()
