# The target `for_lint` builds what clang-tidy needs: its plugin and the precompiled headers.
find_path(CLANG_TIDY_INCLUDE_DIR clang-tidy/ClangTidyCheck.h HINTS /usr/lib/llvm-19/include REQUIRED)
add_library(own_code MODULE own_code.cpp)
target_include_directories(own_code SYSTEM PRIVATE ${CLANG_TIDY_INCLUDE_DIR})
set_target_properties(own_code PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_custom_target(for_lint DEPENDS own_code tutti_headers tutti_test_headers)
