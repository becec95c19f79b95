tutti_layer(transports ON runtime PRIVATE OpenSSL::SSL OpenSSL::Crypto
  FOLDERS catalogue connect dial directory fabric handshake interface join multirail ring shm sockets tcp)

# The simulated network, which only tests and tutti::testing link.
file(GLOB sources CONFIGURE_DEPENDS sim/*.cpp)
add_library(tutti_sim STATIC EXCLUDE_FROM_ALL ${sources})
tutti_compile_by_folder(tutti_sim)
target_link_libraries(tutti_sim PUBLIC tutti_transports_internal)

# Reading two fields as one vector, just after they were written singly, stalls the processor.
target_compile_options(tutti_transports PRIVATE -fno-tree-slp-vectorize)

# Builds a transport's plug-in if pkg-config finds its library, or TUTTI_<NAME>_PREFIX has it.
function(tutti_fabric name package)
  string(TOUPPER ${name} capitals)
  option(TUTTI_WITH_${capitals} "Build the ${name} transport, if its library is found" ON)
  set(TUTTI_${capitals}_PREFIX "" CACHE PATH "Where its library is, if not the system's")
  set(prefix ${TUTTI_${capitals}_PREFIX})
  if(NOT TUTTI_WITH_${capitals})
    return()
  elseif(prefix)
    list(TRANSFORM ARGN REPLACE ".+" "${prefix}/lib/lib\\0.so" OUTPUT_VARIABLE libraries)
  else()
    pkg_check_modules(${name} QUIET IMPORTED_TARGET ${package})
    if(NOT ${name}_FOUND)
      return()
    endif()
    set(libraries PkgConfig::${name})
  endif()
  tutti_plugin(${name} SOURCES plugins/${name}/${name}.cpp HEADERS_OF transports LIBRARIES ${libraries}
               FOR tutti_transports)
  set_property(GLOBAL APPEND PROPERTY tutti_fabrics ${name})
  if(prefix)
    target_include_directories(tutti_${name} SYSTEM PRIVATE ${prefix}/include)
  endif()
endfunction()

tutti_fabric(ucx ucx>=1.12 ucp ucs)
tutti_fabric(ofi libfabric>=1.11 fabric)
