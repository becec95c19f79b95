set(here ${CMAKE_CURRENT_SOURCE_DIR})
add_test(NAME structure.includes_run_one_way
         COMMAND python3 -B ${here}/check_includes.py ${PROJECT_SOURCE_DIR})
add_test(NAME structure.the_check_finds_each_mistake COMMAND python3 -B ${here}/check_includes_test.py)
set_tests_properties(structure.includes_run_one_way structure.the_check_finds_each_mistake
                     PROPERTIES TIMEOUT 60)
