#include <time.h>

#define KEPT __attribute__((noinline, noclone))

/* Uses a set amount of CPU time in the calling function, however busy the machine is. */
#define BURN(milliseconds)                                                                        \
    do {                                                                                          \
        struct timespec start, now;                                                               \
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);                                           \
        do {                                                                                      \
            for (volatile int turn = 0; turn < 50000; turn++) {}                                  \
            clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);                                         \
        } while ((now.tv_sec - start.tv_sec) * 1e3 + (now.tv_nsec - start.tv_nsec) / 1e6 <        \
                 (milliseconds));                                                                 \
    } while (0)
