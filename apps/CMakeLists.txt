find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

foreach(app cli bench examples)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${app}/CMakeLists.txt)
    add_subdirectory(${app})
  endif()
endforeach()
