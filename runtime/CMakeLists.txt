tutti_layer(runtime
  FOLDERS base bootstrap datatype metrics plugins progress settings topology
  PUBLIC tl::expected Threads::Threads
  PRIVATE OpenSSL::Crypto PkgConfig::hwloc ICU::uc hwy::hwy tomlplusplus::tomlplusplus ${CMAKE_DL_LIBS})

# Highway reads this file once for each instruction set.
set_source_files_properties(datatype/vector_kernels.cpp PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON)
# Ranks must get the same bits whether or not their processors can fuse a multiply and an add, and
# whatever flags the enclosing project sets.
set_property(SOURCE datatype/vector_kernels.cpp PROPERTY COMPILE_OPTIONS -fno-fast-math -ffp-contract=off)

set_property(SOURCE plugins/plugin.cpp PROPERTY COMPILE_DEFINITIONS
  TUTTI_PLUGIN_SUBFOLDER="${tutti_plugin_subfolder}")
# An enclosing project's programs lie anywhere. What is installed must never look in a build folder.
if(NOT PROJECT_IS_TOP_LEVEL AND NOT TUTTI_INSTALL)
  set_property(SOURCE plugins/plugin.cpp APPEND PROPERTY
    COMPILE_DEFINITIONS TUTTI_PLUGIN_FOLDER="${tutti_plugin_folder}")
endif()

# Only PMIx's headers are needed here. The library is loaded under a launcher that speaks it.
option(TUTTI_WITH_PMIX "Support launchers that speak PMIx, if its headers are found" ON)
if(TUTTI_WITH_PMIX)
  pkg_check_modules(pmix QUIET pmix)
endif()
if(TUTTI_WITH_PMIX AND pmix_FOUND)
  target_include_directories(tutti_runtime SYSTEM PRIVATE ${pmix_INCLUDE_DIRS})
  target_compile_definitions(tutti_runtime PRIVATE TUTTI_PMIX_LIBRARY="${pmix_LIBDIR}/libpmix.so")
endif()
