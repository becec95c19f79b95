tutti_layer(collectives ON actors PRIVATE hwy::hwy)

# Ranks must get the same bits whether or not their processors can fuse a multiply and an add, and
# whatever flags the enclosing project sets.
set_property(SOURCE src/reduce/vectors.cpp PROPERTY COMPILE_OPTIONS -fno-fast-math -ffp-contract=off)
set_property(SOURCE src/reduce/vectors.cpp PROPERTY SKIP_PRECOMPILE_HEADERS ON)

# These files are small beside the headers that they share, and a call runs through several of
# them. Compiled in groups they build several times as fast, and inline each other.
set_target_properties(tutti_collectives PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
file(GLOB planning src/algorithms/*.cpp src/offload/*.cpp src/providers/*.cpp)
file(GLOB running src/*.cpp src/stages/*.cpp)
file(GLOB recovering src/recovery/*.cpp)
set_source_files_properties(${planning} PROPERTIES UNITY_GROUP planning)
set_source_files_properties(${running} PROPERTIES UNITY_GROUP running)
set_source_files_properties(${recovering} PROPERTIES UNITY_GROUP recovering)

# The fixture is a header, so only a project that uses it needs GoogleTest.
add_library(tutti_testing INTERFACE)
add_library(tutti::testing ALIAS tutti_testing)
target_link_libraries(tutti_testing INTERFACE tutti_collectives
                      $<TARGET_NAME_IF_EXISTS:GTest::gtest>)

add_subdirectory(plugins/ucc)
