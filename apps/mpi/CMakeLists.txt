# The build tree has the shape of an installed one, and each part finds the others relative to
# itself. MPI's files are in a folder of their own, where they shadow no other MPI.
set(mpi_folder ${tutti_plugin_subfolder}/mpi)
set(mpi_prefix ${PROJECT_BINARY_DIR}/${mpi_folder})

include(calls/generate.cmake)
file(GLOB tables CONFIGURE_DEPENDS calls/*.calls)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${tables})
foreach(table IN LISTS tables)
  tutti_mpi_table(${table} ${CMAKE_CURRENT_BINARY_DIR}/entries)
endforeach()
configure_file(include/mpi.h.in ${mpi_prefix}/include/mpi.h @ONLY)
configure_file(include/tutti/mpi.hpp ${mpi_prefix}/include/tutti/mpi.hpp COPYONLY)

# Each folder is one unit of compilation, and includes only those before it: base, datatypes,
# communicators, requests, point_to_point, collectives, windows, files, environment.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(tutti_mpi SHARED ${sources})
add_library(tutti::mpi ALIAS tutti_mpi)
tutti_compile_by_folder(tutti_mpi)
set_target_properties(tutti_mpi PROPERTIES
  OUTPUT_NAME mpi_abi VERSION 1.0.0 SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${mpi_prefix}/lib
  BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN/../../.." INSTALL_RPATH_USE_LINK_PATH ON
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_include_directories(tutti_mpi SYSTEM PUBLIC $<BUILD_INTERFACE:${mpi_prefix}/include>)
target_include_directories(tutti_mpi PRIVATE ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_BINARY_DIR}/entries)
target_compile_definitions(tutti_mpi PRIVATE TUTTI_VERSION="${PROJECT_VERSION}")
target_compile_options(tutti_mpi PRIVATE -fno-plt $<$<CONFIG:Release>:-O2>)
# g++ wants an alias to have the attributes that it has only inferred for the target, and it loses
# track of an optional that is moved into a lambda.
target_compile_options(tutti_mpi PRIVATE
  "$<$<CXX_COMPILER_ID:GNU>:-Wno-missing-attributes;-Wno-maybe-uninitialized>")
target_link_libraries(tutti_mpi PUBLIC tutti::shared PRIVATE Boost::headers fmt::fmt)
tutti_export_only(tutti_mpi ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

set(wrappers tutti-mpicc tutti-mpicxx)
set(variables MPI_CC MPI_CXX)
set(compilers ${CMAKE_C_COMPILER} ${CMAKE_CXX_COMPILER})
foreach(wrapper variable compiler IN ZIP_LISTS wrappers variables compilers)
  configure_file(wrapper.sh.in ${PROJECT_BINARY_DIR}/bin/${wrapper} @ONLY)
endforeach()
