/* Usage: mandelbrot [SIZE]. Draws a square picture on four threads and prints its median grey. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "fractal.h"

enum { THREADS = 4 };

static int size = 1600;
static unsigned char *picture;

static void *draw_rows(void *first) {
    for (long row = (long)first; row < size; row += THREADS)
        for (int column = 0; column < size; column++) {
            int steps = escape_time(3.0 * column / size - 2, 3.0 * row / size - 1.5);
            picture[row * size + column] = shade(steps);
        }
    return NULL;
}

static int compare_greys(const void *a, const void *b) {
    return *(const unsigned char *)a - *(const unsigned char *)b;
}

int main(int argc, char **argv) {
    if (argc > 1) size = atoi(argv[1]);
    size_t pixels = (size_t)size * size;
    if (size < 1 || !(picture = malloc(pixels))) return 1;

    pthread_t threads[THREADS];
    for (long i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, draw_rows, (void *)i);
    for (long i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);

    qsort(picture, pixels, 1, compare_greys);
    printf("median grey: %d\n", picture[pixels / 2]);
    return 0;
}
