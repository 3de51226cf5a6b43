/* Two threads call one helper equally often, but only one of them gives it work. */
#include <pthread.h>
#include <time.h>

static volatile unsigned long sink;

void helper(long milliseconds) {
    struct timespec start, now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
    for (long spent = 0; spent < milliseconds;) {
        for (int i = 0; i < 100000; i++)
            sink += i;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
        spent = (now.tv_sec - start.tv_sec) * 1000 + (now.tv_nsec - start.tv_nsec) / 1000000;
    }
}

int pong(int n);
int ping(int n) { return n ? pong(n - 1) : 0; }
int pong(int n) { return ping(n); }

void *cheap(void *unused) {
    helper(0);
    return unused;
}

void *costly(void *unused) {
    helper(200);
    return unused;
}

int main(void) {
    pthread_t first, second;
    pthread_create(&first, 0, cheap, 0);
    pthread_create(&second, 0, costly, 0);
    pthread_join(first, 0);
    pthread_join(second, 0);
    return ping(5);
}
