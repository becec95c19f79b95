# All layers as one shared library, for a process in which several modules use Tutti: the runtime
# has state, such as its caches of memory, of which there must be one copy.
set(layers tutti_collectives tutti_actors tutti_transports tutti_runtime)
list(TRANSFORM layers REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)

add_library(tutti_shared SHARED ${objects})
add_library(tutti::shared ALIAS tutti_shared)
set_target_properties(tutti_shared PROPERTIES
  OUTPUT_NAME tutti LINKER_LANGUAGE CXX VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib INSTALL_RPATH_USE_LINK_PATH ON)
target_link_libraries(tutti_shared PRIVATE tutti_collectives PUBLIC CAF::core tl::expected Threads::Threads)
tutti_export_only(tutti_shared ${CMAKE_CURRENT_LIST_DIR}/exports.map)
# The library's own calls of its API stay direct.
target_link_options(tutti_shared PRIVATE LINKER:-Bsymbolic-functions)
target_compile_features(tutti_shared PUBLIC cxx_std_20)
foreach(layer IN LISTS layers)
  get_target_property(folder ${layer} SOURCE_DIR)
  target_include_directories(tutti_shared PUBLIC $<BUILD_INTERFACE:${folder}/include>)
endforeach()
if(NOT TUTTI_INSTALL)
  set_target_properties(tutti_shared PROPERTIES EXCLUDE_FROM_ALL ON)
endif()

# CMake refuses a target that would get both copies.
set_target_properties(tutti_shared PROPERTIES INTERFACE_TUTTI_LINKAGE shared)
set_target_properties(tutti_collectives PROPERTIES INTERFACE_TUTTI_LINKAGE static)
set_property(TARGET tutti_shared APPEND PROPERTY COMPATIBLE_INTERFACE_STRING TUTTI_LINKAGE)
