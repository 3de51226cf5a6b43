/* 1,000 threads at once under a limit of 1,024 descriptors. The argument says how many it needs. */
#include "pages.h"
#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>

enum { THREADS = 1000 };
static pthread_barrier_t barrier;

SEPARATE void touch(void) { TOUCH_FRESH_PAGES(10); }

static void *work(void *unused) {
    touch();
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    return unused;
}

int main(int count, char **arguments) {
    static pthread_t threads[THREADS];
    struct rlimit limit;
    pthread_barrier_init(&barrier, 0, THREADS + 1);
    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], 0, work, 0) != 0) return 1;
    pthread_barrier_wait(&barrier);
    if (count < 2 || getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur != 1024) return 3;
    for (int i = atoi(arguments[1]); i > 0; i--)
        if (open("/dev/null", O_RDONLY) < 0) return 2;
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], 0);
}
