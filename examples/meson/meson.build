# CC='callmon cc' meson setup build && ninja -C build && build/mandelbrot && callmon flat

project('mandelbrot', 'c', default_options: ['buildtype=debugoptimized'])
libm = meson.get_compiler('c').find_library('m')
fractal = shared_library('fractal', '../make/fractal.c', dependencies: libm)
executable('mandelbrot', '../make/main.c', link_with: fractal, dependencies: dependency('threads'))
