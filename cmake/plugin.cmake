# Where plug-ins lie, below the build folder and below an installation's prefix.
set(tutti_plugin_subfolder lib/tutti)
set(tutti_plugin_folder ${PROJECT_BINARY_DIR}/${tutti_plugin_subfolder})

# Builds the plug-in tutti_<name>.so (see runtime/plugins/plugin.hpp). It sees the headers of the
# layer HEADERS_OF and those below, but links none of their code. With FOR, it is built whenever
# that target is, and installed.
function(tutti_plugin name)
  cmake_parse_arguments(arg "" "HEADERS_OF;FOR" "SOURCES;LIBRARIES" ${ARGN})
  set(target tutti_${name})
  add_library(${target} MODULE ${arg_SOURCES})
  set_target_properties(${target} PROPERTIES
    PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${tutti_plugin_folder}
    CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON INSTALL_RPATH_USE_LINK_PATH ON)
  target_compile_definitions(${target} PRIVATE TUTTI_VERSION="${PROJECT_VERSION}")
  foreach(layer runtime transports actors collectives)
    target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/${layer}/include)
    if(NOT arg_HEADERS_OF OR layer STREQUAL arg_HEADERS_OF)
      break()
    endif()
  endforeach()
  target_link_libraries(${target} PRIVATE ${arg_LIBRARIES} tutti_inside tl::expected)
  # A sanitizer's symbols do come from the host.
  if(NOT TUTTI_SANITIZE)
    target_link_options(${target} PRIVATE LINKER:-z,defs)
  endif()
  if(arg_FOR)
    set_property(GLOBAL APPEND PROPERTY tutti_plugins ${target})
    add_dependencies(${arg_FOR} ${target})
  endif()
endfunction()
