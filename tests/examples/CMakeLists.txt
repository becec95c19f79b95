tutti_tests(examples tutti_test_support kmeans_parts)
target_compile_definitions(test_examples PRIVATE TUTTI_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
add_dependencies(test_examples tutti-kmeans tutti-hello tutti-kv tutti-kv-server tutti-dht)
