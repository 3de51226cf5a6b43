/* Usage: synthetic TASK [COUNT]. Programs whose calls and times are known exactly. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define OPAQUE __attribute__((noipa))

OPAQUE unsigned long leaf(unsigned long x) { return x * 3 + 1; }
OPAQUE unsigned long branch(unsigned long x) { return leaf(x) ^ leaf(x >> 1); }

/* 150 million calls: 50 of branch and 100 of leaf. */
OPAQUE void *busy(void *unused) {
    unsigned long sum = 0;
    for (long i = 0; i < 50000000; i++) sum += branch(i);
    return (void *)sum;
}

OPAQUE void *idle(void *unused) { return NULL; }

OPAQUE void run_threads(void *(*routine)(void *), int count) {
    pthread_t threads[count];
    for (int i = 0; i < count; i++) pthread_create(&threads[i], NULL, routine, NULL);
    for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
}

/* A little over 10 microseconds. */
OPAQUE void measured(void) {
    for (unsigned long i = 0, x = 1; i < 12000; i++) {
        x = x * x + i;
        __asm__ volatile("" : "+r"(x));
    }
}

/* Prints the seconds spent in `measured`, by a clock outside the profiler. */
OPAQUE void stopwatch(int count) {
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (int i = 0; i < count; i++) measured();
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%.9f\n", end.tv_sec - start.tv_sec + (end.tv_nsec - start.tv_nsec) / 1e9);
}

int main(int argc, char **argv) {
    int count = argc > 2 ? atoi(argv[2]) : 0;
    if (argc < 2 || !strcmp(argv[1], "nothing")) return 0;
    if (!strcmp(argv[1], "busy")) run_threads(busy, count);
    if (!strcmp(argv[1], "stopwatch")) stopwatch(count);
    if (!strcmp(argv[1], "threads"))
        while (count--) run_threads(idle, 1);
    return 0;
}
