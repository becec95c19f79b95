tutti_tests(embedding tutti::tutti tutti_test_job)
add_dependencies(test_embedding tutti-asio)

# Compiled once for the folders that share it, as it includes CAF.
add_library(tutti_test_job STATIC ../system/job.cpp)
target_link_libraries(tutti_test_job PUBLIC tutti::tutti tutti_test_support GTest::gtest)
