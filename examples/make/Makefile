# make CC='callmon cc' && ./mandelbrot && callmon flat

CFLAGS = -O2 -g -Wall

mandelbrot: main.o fractal.o
	$(CC) $(LDFLAGS) -o $@ $^ -pthread -lm

main.o fractal.o: fractal.h
