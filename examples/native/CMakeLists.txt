# cmake -S . -B build -DCMAKE_PREFIX_PATH="$(python -c 'import tenloom; print(tenloom.install_prefix())')"
cmake_minimum_required(VERSION 3.21)
project(tenloom_examples LANGUAGES C CXX)

find_package(tenloom REQUIRED)

add_executable(compile_kernel compile_kernel.cpp)
target_link_libraries(compile_kernel PRIVATE tenloom::compiler)

add_executable(load_kernel load_kernel.c)
target_link_libraries(load_kernel PRIVATE tenloom::runtime)

add_executable(run_model run_model.c)
target_link_libraries(run_model PRIVATE tenloom::runtime)

add_executable(decode decode.c)
target_link_libraries(decode PRIVATE tenloom::runtime)
