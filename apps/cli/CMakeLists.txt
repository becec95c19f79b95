pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8>=10.34)
find_package(pugixml REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(tutti_cli ${sources})
tutti_compile_by_folder(tutti_cli)
set_target_properties(tutti_cli PROPERTIES OUTPUT_NAME tutti)
target_compile_definitions(tutti_cli PRIVATE TUTTI_VERSION="${PROJECT_VERSION}" PCRE2_CODE_UNIT_WIDTH=8)
target_link_libraries(tutti_cli PRIVATE tutti_transports_internal CLI11::CLI11
                      nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus PkgConfig::pcre2
                      pugixml::pugixml)
# The command waits for processes and pipes. Optimising it further takes long and gains nothing.
target_compile_options(tutti_cli PRIVATE $<$<CONFIG:Release>:-O1>)
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0)
