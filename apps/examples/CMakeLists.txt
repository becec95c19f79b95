find_path(libcsv_headers csv.h REQUIRED)
find_library(libcsv csv REQUIRED)

# The parts of the demo that know nothing of ranks or actors, which the tests also call.
add_library(kmeans_parts STATIC kmeans/clustering.cpp kmeans/csv.cpp kmeans/options.cpp)
target_include_directories(kmeans_parts INTERFACE . PRIVATE ${libcsv_headers})
target_link_libraries(kmeans_parts PUBLIC tl::expected PRIVATE ICU::uc ${libcsv})

add_executable(tutti-kmeans kmeans/main.cpp)
target_link_libraries(tutti-kmeans PRIVATE kmeans_parts tutti::tutti)

add_executable(tutti-hello hello.cpp)
target_link_libraries(tutti-hello PRIVATE tutti::tutti)

add_executable(tutti-kv kv/client.cpp)
target_link_libraries(tutti-kv PRIVATE tutti::tutti)

find_package(SQLite3 REQUIRED)
add_executable(tutti-kv-server kv/server.cpp)
target_link_libraries(tutti-kv-server PRIVATE tutti::tutti SQLite::SQLite3)

add_executable(tutti-dht dht/main.cpp)
target_link_libraries(tutti-dht PRIVATE tutti::tutti)

add_executable(tutti-asio asio/main.cpp)
target_link_libraries(tutti-asio PRIVATE tutti::tutti Boost::headers)

add_subdirectory(plugins)
add_subdirectory(training)
