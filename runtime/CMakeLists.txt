tutti_layer(runtime
  PUBLIC tl::expected Threads::Threads
  PRIVATE OpenSSL::Crypto PkgConfig::hwloc hwy::hwy tomlplusplus::tomlplusplus ${CMAKE_DL_LIBS})

# Highway reads this file once for each instruction set.
set_property(SOURCE src/copy.cpp PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)

set_property(SOURCE src/plugin.cpp PROPERTY COMPILE_DEFINITIONS TUTTI_VERSION="${PROJECT_VERSION}"
  TUTTI_PLUGIN_SUBFOLDER="${tutti_plugin_subfolder}")
# An enclosing project's programs lie anywhere. What is installed must never look in a build folder.
if(NOT PROJECT_IS_TOP_LEVEL AND NOT TUTTI_INSTALL)
  set_property(SOURCE src/plugin.cpp APPEND PROPERTY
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
