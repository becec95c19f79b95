# UCC works only with the UCX that it was built on, so both are looked for in one place first.
set(TUTTI_UCC_PREFIX "" CACHE PATH "Where UCC and its UCX are, for the offload provider")

function(tutti_find_ucc)
  find_path(ucc_headers ucc/api/ucc.h HINTS ${TUTTI_UCC_PREFIX}/include NO_CACHE)
  if(NOT ucc_headers)
    return()
  endif()
  file(REAL_PATH ${ucc_headers}/.. prefix)
  find_path(ucx_headers ucp/api/ucp.h HINTS ${ucc_headers} ${TUTTI_UCX_PREFIX}/include
            NO_CACHE REQUIRED)
  foreach(name ucc ucp ucs)
    find_library(${name}_file ${name} HINTS ${prefix}/lib ${TUTTI_UCX_PREFIX}/lib NO_CACHE REQUIRED)
    list(APPEND libraries ${${name}_file})
  endforeach()
  tutti_plugin(ucc SOURCES group.cpp library.cpp
               LIBRARIES ${libraries} ${CMAKE_DL_LIBS} tutti_inside FOR tutti_collectives)
  target_include_directories(tutti_ucc SYSTEM PRIVATE ${ucc_headers} ${ucx_headers})
endfunction()

tutti_find_ucc()
