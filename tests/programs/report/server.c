/* Two named threads serve requests. One request is slow, and parsing is mutually recursive. */
#define _GNU_SOURCE
#include <pthread.h>
#include <time.h>

#define KEPT __attribute__((noinline))

KEPT void burn(long milliseconds) {
    struct timespec start, now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
    do {
        for (volatile int spin = 0; spin < 20000; spin++) {} /* the hot line */
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    } while ((now.tv_sec - start.tv_sec) * 1000000000 + now.tv_nsec - start.tv_nsec <
             milliseconds * 1000000);
}

KEPT void parse_list(int depth);

KEPT void parse_item(int depth) {
    if (depth > 0) parse_list(depth - 1);
    else burn(2);
}

KEPT void parse_list(int depth) { parse_item(depth); }

KEPT void rebuild_cache(void) { burn(60); }

KEPT void handle(int request) {
    parse_list(2);
    if (request == 17) rebuild_cache();
}

KEPT void *serve(void *name) {
    pthread_setname_np(pthread_self(), name);
    for (int request = 0; request < 10; request++) handle(request);
    return 0;
}

int main(void) {
    pthread_t worker;
    pthread_create(&worker, 0, serve, "worker");
    for (int request = 0; request < 20; request++) handle(request);
    return pthread_join(worker, 0);
}
