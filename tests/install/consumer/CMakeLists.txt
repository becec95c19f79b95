# A user's project. It takes Tutti from a git URL if it is given one, and else finds it installed.
cmake_minimum_required(VERSION 3.25)
project(consumer CXX)

if(TUTTI_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(tutti GIT_REPOSITORY ${TUTTI_GIT_URL} GIT_TAG main)
  FetchContent_MakeAvailable(tutti)
else()
  find_package(tutti 0.1 REQUIRED)
endif()

add_executable(total total.cpp)
target_link_libraries(total PRIVATE tutti::tutti)
