/* Each function has one kind of cost. */
#include "pages.h"
#include <time.h>

SEPARATE void touch(void) { TOUCH_FRESH_PAGES(5000); }

SEPARATE void outer(void) {
    TOUCH_FRESH_PAGES(100);
    touch();
    TOUCH_FRESH_PAGES(200);
}

SEPARATE void nap(void) {
    for (int i = 0; i < 50; i++)
        if (usleep(1000) != 0) abort();
}

SEPARATE void spin(void) {
    struct timespec start, now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
    do {
        for (volatile int i = 0; i < 200000; i++) {}
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    } while ((now.tv_sec - start.tv_sec) * 1000000000 + now.tv_nsec - start.tv_nsec < 100000000);
}

SEPARATE void tiny(void) { __asm__ volatile(""); }

int main(int count, char **arguments) {
    outer();
    nap();
    spin();
    for (int i = count > 1 ? atoi(arguments[1]) : 1000; i > 0; i--) tiny();
}
