# The installed tree. Each part finds the others relative to itself, so it can be moved as a whole.
include(CMakePackageConfigHelpers)

set(packaging ${PROJECT_SOURCE_DIR}/packaging)
set(package_folder lib/cmake/tutti)

set_target_properties(tutti_shared PROPERTIES EXPORT_NAME tutti)
set_target_properties(tutti_testing_shared PROPERTIES EXPORT_NAME testing)
set_target_properties(tutti_plugin_headers PROPERTIES EXPORT_NAME plugin)
install(TARGETS tutti_shared tutti_testing_shared tutti_plugin_headers
        EXPORT tutti DESTINATION lib INCLUDES DESTINATION include)
foreach(layer runtime transports actors collectives apps/testing)
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/${layer}/include/tutti DESTINATION include)
endforeach()
get_property(plugins GLOBAL PROPERTY tutti_plugins)
if(plugins)
  install(TARGETS ${plugins} DESTINATION ${tutti_plugin_subfolder})
endif()

if(TUTTI_BUILD_APPS)
  set_target_properties(tutti_cli tutti-bench PROPERTIES
    INSTALL_RPATH "$ORIGIN/../lib" INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS tutti_cli tutti-bench DESTINATION bin)
  install(FILES ${packaging}/tutti.1 DESTINATION share/man/man1)
  install(FILES ${packaging}/completion.bash DESTINATION share/bash-completion/completions
          RENAME tutti)

  get_directory_property(mpi_folder DIRECTORY ${PROJECT_SOURCE_DIR}/apps/mpi DEFINITION mpi_folder)
  set_target_properties(tutti_mpi PROPERTIES EXPORT_NAME mpi)
  install(TARGETS tutti_mpi EXPORT tutti DESTINATION ${mpi_folder}/lib
          INCLUDES DESTINATION ${mpi_folder}/include)
  install(DIRECTORY ${PROJECT_BINARY_DIR}/${mpi_folder}/include DESTINATION ${mpi_folder})
  install(PROGRAMS ${PROJECT_BINARY_DIR}/bin/tutti-mpicc ${PROJECT_BINARY_DIR}/bin/tutti-mpicxx
          DESTINATION bin)
endif()

install(EXPORT tutti NAMESPACE tutti:: FILE tuttiTargets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(tuttiConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${packaging}/tuttiConfig.cmake ${PROJECT_BINARY_DIR}/tuttiConfigVersion.cmake
              ${CMAKE_CURRENT_LIST_DIR}/caf.cmake DESTINATION ${package_folder})

# CAF has no pkg-config file, so ours names the one that Tutti was built with.
get_target_property(caf_library CAF::core LOCATION)
get_target_property(caf_includes CAF::core INTERFACE_INCLUDE_DIRECTORIES)
list(REMOVE_ITEM caf_includes ${CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES})
list(TRANSFORM caf_includes PREPEND -I)
list(JOIN caf_includes " " caf_includes)
cmake_path(GET caf_library PARENT_PATH caf_folder)
configure_file(${packaging}/tutti.pc.in tutti.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tutti.pc DESTINATION lib/pkgconfig)

install(FILES ${PROJECT_SOURCE_DIR}/LICENSE ${PROJECT_SOURCE_DIR}/README.md DESTINATION share/doc/tutti)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs DESTINATION share/doc/tutti)
