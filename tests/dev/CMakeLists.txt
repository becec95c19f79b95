add_test(NAME dev.script COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/dev_test.sh ${PROJECT_SOURCE_DIR}/dev)
