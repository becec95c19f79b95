# Declares the layer in the current folder as two targets:
#   tutti_<name>           its code, and the users' headers in include/
#   tutti_<name>_internal  also finds every other header by its path, for the layers above
# FOLDERS has the code, but for the files in EXCEPT.
# tests/structure/ checks which folder may include which.
function(tutti_layer name)
  cmake_parse_arguments(arg "" "ON" "PUBLIC;PRIVATE;FOLDERS;EXCEPT" ${ARGN})
  list(TRANSFORM arg_FOLDERS APPEND /*.cpp)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${arg_FOLDERS})
  foreach(other IN LISTS arg_EXCEPT)
    list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/${other})
  endforeach()
  add_library(tutti_${name} STATIC ${sources})
  tutti_compile_by_folder(tutti_${name})
  target_compile_features(tutti_${name} PUBLIC cxx_std_20)
  target_include_directories(tutti_${name} PUBLIC include)
  target_link_libraries(tutti_${name} PUBLIC ${arg_PUBLIC} PRIVATE ${arg_PRIVATE} tutti_inside)

  add_library(tutti_${name}_internal INTERFACE)
  target_link_libraries(tutti_${name}_internal INTERFACE tutti_${name} tutti_inside)

  if(arg_ON)
    target_link_libraries(tutti_${name} PUBLIC tutti_${arg_ON})
    # Reading two fields as one vector, just after they were written singly, stalls the processor.
    target_compile_options(tutti_${name} PRIVATE -fno-tree-slp-vectorize)
  endif()
endfunction()

# What code needs to include the headers that are not installed.
add_library(tutti_inside INTERFACE)
target_include_directories(tutti_inside INTERFACE ${PROJECT_SOURCE_DIR})
target_link_libraries(tutti_inside INTERFACE Boost::headers fmt::fmt tsl::robin_map)
