lib_LTLIBRARIES = libfractal.la
libfractal_la_SOURCES = ../make/fractal.c

bin_PROGRAMS = mandelbrot
mandelbrot_SOURCES = ../make/main.c
mandelbrot_LDADD = libfractal.la
