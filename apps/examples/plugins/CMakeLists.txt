# Two plug-ins, as a project of their own: cmake -S . -B build -DCMAKE_PREFIX_PATH=TUTTI_PREFIX
cmake_minimum_required(VERSION 3.25)
project(tutti_plugin_examples CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(tutti 0.1 REQUIRED)
endif()

foreach(name datagrams star)
  add_library(tutti_${name} MODULE ${name}.cpp)
  set_target_properties(tutti_${name} PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  target_link_libraries(tutti_${name} PRIVATE tutti::plugin)
endforeach()
