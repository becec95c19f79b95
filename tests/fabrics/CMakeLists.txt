# Runs the suites that hold for every transport over each plug-in, on its library's software
# transports and on loopback. A suite is one test, since loading a library takes long.
get_property(fabrics GLOBAL PROPERTY tutti_fabrics)
if(TUTTI_SANITIZE)
  return()
endif()

function(tutti_suite_over fabric name program filter)
  add_test(NAME fabrics.${name} COMMAND ${program} --gtest_filter=${filter})
  set_tests_properties(fabrics.${name} PROPERTIES TIMEOUT 240
    ENVIRONMENT "TEST_FABRIC=${fabric};${ARGN}" FAIL_REGULAR_EXPRESSION "Running 0 tests")
endfunction()

set(ucx_over_tcp UCX_TLS=tcp TUTTI_ADAPTERS=lo)
set(ofi_over_tcp FI_PROVIDER=tcp,ofi_rxm TUTTI_ADAPTERS=lo)

foreach(fabric IN LISTS fabrics)
  set(over_tcp ${${fabric}_over_tcp})
  tutti_suite_over(${fabric} ${fabric}.conformance test_transports */${fabric} ${over_tcp})
  tutti_suite_over(${fabric} ${fabric}.two_adapters test_transports native.*rails/${fabric}
                   ${over_tcp} TUTTI_ADAPTERS=lo,lo)
  tutti_suite_over(${fabric} ${fabric}.messages test_system messages.* ${over_tcp})
  tutti_suite_over(${fabric} ${fabric}.one_sided test_system one_sided.* ${over_tcp})
  tutti_suite_over(${fabric} ${fabric}.collectives test_system over_a_fabric.* ${over_tcp})
  tutti_suite_over(${fabric} ${fabric}.killed_peer test_scenarios over_${fabric}.killed* ${over_tcp})
  tutti_suite_over(${fabric} ${fabric}.frozen_peer test_system frozen_peer.* ${over_tcp})
  tutti_suite_over(${fabric} ${fabric}.two_hosts test_system hosts.connect_over_a_fabric ${over_tcp})
  tutti_suite_over(${fabric} ${fabric}.signals test_system embedding.leaves_signal* ${over_tcp})
endforeach()

if(ucx IN_LIST fabrics)
  tutti_suite_over(ucx ucx.shared_memory test_transports */ucx UCX_TLS=sm)
endif()
if(ofi IN_LIST fabrics)
  tutti_suite_over(ofi ofi.shared_memory test_transports conformance.*/ofi FI_PROVIDER=shm
                   TEST_FABRIC_HAS_NO_DESCRIPTOR=1)
endif()
