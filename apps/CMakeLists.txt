find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_compile_options(${any_caf_options})

add_subdirectory(cli)
add_subdirectory(mpi)
add_subdirectory(bench)
add_subdirectory(examples)
