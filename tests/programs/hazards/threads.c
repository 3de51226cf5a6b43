#include "hazards.h"
#include <sys/resource.h>
#include <threads.h>

EMPTY(work)
static pthread_barrier_t everyone;

COUNTED void *racer(void *unused) { REPEAT(200000) work(); return unused; }
COUNTED int c11_racer(void *unused) { racer(unused); return -5; }
COUNTED void racing(void) {
    pthread_t threads[3];
    thrd_t other;
    int result;
    for (int index = 0; index < 3; index++) pthread_create(&threads[index], NULL, racer, NULL);
    CHECK(thrd_create(&other, c11_racer, NULL) == thrd_success && thrd_join(other, &result) == thrd_success && result == -5);
    for (int index = 0; index < 3; index++) pthread_join(threads[index], NULL);
}

COUNTED void *waiter(void *unused) { work(); pthread_barrier_wait(&everyone); pthread_barrier_wait(&everyone); return unused; }
COUNTED void thousand(void) {
    static pthread_t threads[1000];
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 256 << 10);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){1024, 1024});
    pthread_barrier_init(&everyone, NULL, 1001);
    for (int index = 0; index < 1000; index++) CHECK(pthread_create(&threads[index], &attributes, waiter, NULL) == 0);
    pthread_barrier_wait(&everyone);
    int opened[1000];
    for (int index = 0; index < 1000; index++) CHECK((opened[index] = open("/dev/null", O_RDONLY)) >= 0);
    for (int index = 0; index < 1000; index++) close(opened[index]);
    pthread_barrier_wait(&everyone);
    for (int index = 0; index < 1000; index++) pthread_join(threads[index], NULL);
}

COUNTED void *request(void *number) {
    char name[16];
    snprintf(name, sizeof name, "request-%ld", (long)number % 400);
    pthread_setname_np(pthread_self(), name);
    REPEAT(3) work();
    return NULL;
}
COUNTED void short_lived(void) { for (long number = 0; number < 1000; number++) run_thread(request, (void *)number); }

MAIN(CASE(racing); CASE(thousand); CASE(short_lived))
