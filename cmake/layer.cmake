# Declares the layer in the current folder as two targets:
#   tutti_<name>           its code and the users' headers, in include/
#   tutti_<name>_internal  adds internal/, for the layers that stand on it
# A layer sees its own headers and those of ON, so any other include fails to compile.
function(tutti_layer name)
  cmake_parse_arguments(arg "" "ON" "PUBLIC;PRIVATE" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
  add_library(tutti_${name} STATIC ${sources})
  tutti_compile_by_folder(tutti_${name})
  target_compile_features(tutti_${name} PUBLIC cxx_std_20)
  target_include_directories(tutti_${name} PUBLIC include PRIVATE internal src)
  target_link_libraries(tutti_${name} PUBLIC ${arg_PUBLIC}
                        PRIVATE ${arg_PRIVATE} Boost::headers fmt::fmt)

  add_library(tutti_${name}_internal INTERFACE)
  target_include_directories(tutti_${name}_internal INTERFACE internal)
  target_link_libraries(tutti_${name}_internal INTERFACE tutti_${name} Boost::headers fmt::fmt)

  if(arg_ON)
    target_link_libraries(tutti_${name} PUBLIC tutti_${arg_ON} PRIVATE tutti_${arg_ON}_internal)
    target_link_libraries(tutti_${name}_internal INTERFACE tutti_${arg_ON}_internal)
  endif()
endfunction()
