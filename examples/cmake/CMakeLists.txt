# callmon install --prefix ~/.local
# cmake -B build -DCMAKE_PREFIX_PATH=~/.local && cmake --build build
# build/mandelbrot && callmon flat

cmake_minimum_required(VERSION 3.15)
project(mandelbrot C)
find_package(Threads REQUIRED)

add_library(fractal ../make/fractal.c)
target_link_libraries(fractal PRIVATE m)
add_executable(mandelbrot ../make/main.c)
target_link_libraries(mandelbrot PRIVATE fractal Threads::Threads)

find_package(callmon QUIET)
if(callmon_FOUND)
  callmon_instrument(fractal)
  callmon_instrument(mandelbrot)
endif()
