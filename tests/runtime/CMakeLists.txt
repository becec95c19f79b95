tutti_tests(runtime tutti_runtime_internal hwy::hwy rapidcheck)
set_property(SOURCE settings_test.cpp
             PROPERTY COMPILE_DEFINITIONS TUTTI_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
