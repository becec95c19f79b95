tutti_tests(transfers tutti_whole tutti_test_job)

add_executable(fresh_memory programs/fresh_memory.cpp)
target_link_libraries(fresh_memory PRIVATE tutti_whole)
# Valgrind 3.19 cannot read the debugging information that Clang writes.
target_link_options(fresh_memory PRIVATE -Wl,--strip-debug)
target_compile_definitions(test_transfers PRIVATE FRESH_MEMORY_PROGRAM="$<TARGET_FILE:fresh_memory>")
add_dependencies(test_transfers fresh_memory)
