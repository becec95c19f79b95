tutti_tests(embedding tutti::shared tutti_test_job)
add_dependencies(test_embedding tutti-asio)
