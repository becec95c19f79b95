add_executable(tutti-training main.cpp)
target_link_libraries(tutti-training PRIVATE tutti::tutti)
