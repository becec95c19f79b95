# Runs the suites that hold for every transport over each plug-in, on its library's software
# transports and on loopback. A suite is one test, since loading a library takes long.
get_property(fabrics GLOBAL PROPERTY tutti_fabrics)
if(TUTTI_SANITIZE)
  return()
endif()

# This folder's own tests stand between a plug-in and its library, to see what the two say.
tutti_tests(fabrics tutti_sim ${CMAKE_DL_LIBS})
target_link_options(test_fabrics PRIVATE
  LINKER:--export-dynamic-symbol=ibv_reg_mr*,--export-dynamic-symbol=PtlEQGet
  LINKER:--export-dynamic-symbol=ucp_put_nbx)
foreach(fabric ucx ofi portals)
  if(fabric IN_LIST fabrics)
    string(TOUPPER ${fabric} capitals)
    target_compile_definitions(test_fabrics PRIVATE TUTTI_HAS_${capitals})
    target_include_directories(test_fabrics SYSTEM PRIVATE
      $<TARGET_PROPERTY:tutti_${fabric},INCLUDE_DIRECTORIES>)
  endif()
endforeach()

function(tutti_suite_over fabric name program filter)
  add_test(NAME fabrics.${fabric}.${name} COMMAND ${program} --gtest_filter=${filter})
  set_tests_properties(fabrics.${fabric}.${name} PROPERTIES TIMEOUT 240
    ENVIRONMENT "TEST_FABRIC=${fabric};${${fabric}_in_software};${ARGN}"
    FAIL_REGULAR_EXPRESSION "Running 0 tests")
endfunction()

set(ucx_in_software UCX_TLS=tcp TUTTI_ADAPTERS=lo)
set(ofi_in_software FI_PROVIDER=tcp,ofi_rxm TUTTI_ADAPTERS=lo)
set(portals_in_software PTL_IFACE_NAME=lo)

foreach(fabric IN LISTS fabrics)
  tutti_suite_over(${fabric} conformance test_conformance *)
  tutti_suite_over(${fabric} closing test_transports */${fabric})
  tutti_suite_over(${fabric} messages test_system messages.*)
  tutti_suite_over(${fabric} one_sided test_system one_sided.*)
  tutti_suite_over(${fabric} collectives test_system over_a_fabric.*)
  tutti_suite_over(${fabric} killed_peer test_scenarios over_${fabric}.killed*)
  tutti_suite_over(${fabric} frozen_peer test_system frozen_peer.*)
  tutti_suite_over(${fabric} signals test_system embedding.leaves_signal*)
  # The reference library of Portals opens only one interface.
  if(NOT fabric STREQUAL portals)
    tutti_suite_over(${fabric} two_adapters test_conformance native.*rails/* TUTTI_ADAPTERS=lo,lo)
    tutti_suite_over(${fabric} two_hosts test_system hosts.connect_over_a_fabric)
  endif()
endforeach()

if(ucx IN_LIST fabrics)
  tutti_suite_over(ucx shared_memory test_conformance * UCX_TLS=sm TUTTI_ADAPTERS=)
  tutti_suite_over(ucx messages_in_rings test_system messages.*:over_a_fabric.* UCX_TLS=sm
    TUTTI_ADAPTERS=)
  tutti_suite_over(ucx mapped_windows test_system one_sided.* UCX_TLS=sm TUTTI_ADAPTERS=)
endif()
if(ofi IN_LIST fabrics)
  tutti_suite_over(ofi shared_memory test_conformance conformance.* FI_PROVIDER=shm TUTTI_ADAPTERS=)
endif()
