# Where plug-ins lie, below the build folder and below an installation's prefix.
set(tutti_plugin_subfolder lib/tutti)
set(tutti_plugin_folder ${PROJECT_BINARY_DIR}/${tutti_plugin_subfolder})

# All that a plug-in needs of Tutti: public headers, and no code.
add_library(tutti_plugin_headers INTERFACE)
add_library(tutti::plugin ALIAS tutti_plugin_headers)
target_include_directories(tutti_plugin_headers INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/runtime/include>
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/transports/include>)
target_compile_features(tutti_plugin_headers INTERFACE cxx_std_20)
target_link_libraries(tutti_plugin_headers INTERFACE tl::expected)

# Builds the plug-in tutti_<name>.so. With FOR, it is built whenever that target is, and installed.
function(tutti_plugin name)
  cmake_parse_arguments(arg "" "FOR" "SOURCES;LIBRARIES" ${ARGN})
  set(target tutti_${name})
  add_library(${target} MODULE ${arg_SOURCES})
  set_target_properties(${target} PROPERTIES
    PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${tutti_plugin_folder}
    CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON INSTALL_RPATH_USE_LINK_PATH ON)
  target_link_libraries(${target} PRIVATE ${arg_LIBRARIES} tutti::plugin)
  # A sanitizer's symbols do come from the host.
  if(NOT TUTTI_SANITIZE)
    target_link_options(${target} PRIVATE LINKER:-z,defs)
  endif()
  if(arg_FOR)
    set_property(GLOBAL APPEND PROPERTY tutti_plugins ${target})
    add_dependencies(${arg_FOR} ${target})
  endif()
endfunction()
