tutti_layer(transports ON runtime PRIVATE OpenSSL::SSL OpenSSL::Crypto
  FOLDERS catalogue connect dial directory fabric handshake interface join multirail ring shm sockets tcp)

# The simulated network, which only tests and tutti::testing link.
file(GLOB sources CONFIGURE_DEPENDS sim/*.cpp)
add_library(tutti_sim STATIC EXCLUDE_FROM_ALL ${sources})
tutti_compile_by_folder(tutti_sim)
target_link_libraries(tutti_sim PUBLIC tutti_transports_internal)

# Reading two fields as one vector, just after they were written singly, stalls the processor.
target_compile_options(tutti_transports PRIVATE -fno-tree-slp-vectorize)

# Builds a transport's plug-in if its HEADER and LIBRARIES are found: under TUTTI_<NAME>_PREFIX if
# that is set, and else where pkg-config's PACKAGE or the system has them.
function(tutti_fabric name)
  cmake_parse_arguments(arg "" "HEADER;PACKAGE" "LIBRARIES" ${ARGN})
  string(TOUPPER ${name} capitals)
  option(TUTTI_WITH_${capitals} "Build the ${name} transport, if its library is found" ON)
  set(TUTTI_${capitals}_PREFIX "" CACHE PATH "Where its library is, if not the system's")
  set(prefix ${TUTTI_${capitals}_PREFIX})
  if(prefix)
    set(only_there HINTS ${prefix} PATH_SUFFIXES include lib lib64 NO_DEFAULT_PATH REQUIRED)
  elseif(arg_PACKAGE)
    pkg_check_modules(${name} QUIET ${arg_PACKAGE})
    if(NOT ${name}_FOUND)
      return()
    endif()
    set(only_there HINTS ${${name}_INCLUDEDIR} ${${name}_LIBDIR})
  endif()
  if(TUTTI_WITH_${capitals})
    find_path(headers ${arg_HEADER} ${only_there} NO_CACHE)
  endif()
  if(NOT headers)
    return()
  endif()
  foreach(each IN LISTS arg_LIBRARIES)
    find_library(${each}_file ${each} ${only_there} NO_CACHE REQUIRED)
    list(APPEND libraries ${${each}_file})
  endforeach()
  file(GLOB sources CONFIGURE_DEPENDS plugins/${name}/*.cpp)
  tutti_plugin(${name} SOURCES ${sources} LIBRARIES ${libraries} FOR tutti_transports)
  tutti_compile_by_folder(tutti_${name})
  target_include_directories(tutti_${name} SYSTEM PRIVATE ${headers})
  set_property(GLOBAL APPEND PROPERTY tutti_fabrics ${name})
endfunction()

tutti_fabric(ucx PACKAGE ucx>=1.13 HEADER ucp/api/ucp.h LIBRARIES ucp ucs)
tutti_fabric(ofi PACKAGE libfabric>=1.11 HEADER rdma/fabric.h LIBRARIES fabric)
tutti_fabric(portals HEADER portals4.h LIBRARIES portals)
