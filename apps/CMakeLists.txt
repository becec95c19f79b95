find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_compile_options(${any_caf_options})

add_subdirectory(cli)
add_subdirectory(mpi)
# TSan's tests name the few of these programs that they need.
if(TUTTI_SANITIZE STREQUAL thread)
  set(on_demand EXCLUDE_FROM_ALL)
endif()
add_subdirectory(bench ${on_demand})
add_subdirectory(examples ${on_demand})
add_subdirectory(tutorials ${on_demand})
