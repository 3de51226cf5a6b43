/* The workload of the safety and accuracy programs. */
#include "../hazards/hazards.h"
#include <sys/resource.h>

#define ARRAY_LENGTH(array) (sizeof(array) / sizeof *(array))
#define MIB (1L << 20)

EMPTY(leaf)
COUNTED void call_leaf(long count) { REPEAT(count) leaf(); }
COUNTED void spin_ms(int milliseconds) { BURN_MS(milliseconds); }

static inline UNHOOKED void *map_anonymous(size_t size) {
    void *mapping = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(mapping != MAP_FAILED);
    return mapping;
}

static inline UNHOOKED void set_handler(int number, void (*handler)(int, siginfo_t *, void *), int flags) {
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};
    CHECK(sigaction(number, &action, NULL) == 0);
}

/* Returns a field of /proc/self/status that is given in KiB. */
static inline UNHOOKED long read_status_kib(const char *field) {
    char line[256];
    long kib = -1;
    FILE *file = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, file))
        if (strncmp(line, field, strlen(field)) == 0) kib = atol(line + strlen(field));
    fclose(file);
    CHECK(kib >= 0);
    return kib;
}

static pthread_barrier_t thread_barrier;

static UNHOOKED void *run_barrier_thread(void *unused) {
    leaf();
    pthread_barrier_wait(&thread_barrier);
    pthread_barrier_wait(&thread_barrier);
    leaf();
    return unused;
}

/* Runs `action` while `count` other threads exist. Each of them calls `leaf` twice. */
static inline UNHOOKED void run_with_threads(int count, void (*action)(void)) {
    pthread_t threads[count];
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 128 << 10);
    pthread_barrier_init(&thread_barrier, NULL, count + 1);
    for (int index = 0; index < count; index++)
        CHECK(pthread_create(&threads[index], &attributes, run_barrier_thread, NULL) == 0);
    pthread_barrier_wait(&thread_barrier);
    action();
    pthread_barrier_wait(&thread_barrier);
    for (int index = 0; index < count; index++) pthread_join(threads[index], NULL);
}

#define TIMES_4(macro, id) macro(id##0) macro(id##1) macro(id##2) macro(id##3)
#define TIMES_16(macro, id) TIMES_4(macro, id##0) TIMES_4(macro, id##1) TIMES_4(macro, id##2) TIMES_4(macro, id##3)
#define TIMES_64(macro, id) TIMES_16(macro, id##0) TIMES_16(macro, id##1) TIMES_16(macro, id##2) TIMES_16(macro, id##3)
#define TIMES_256(macro, id) TIMES_64(macro, id##0) TIMES_64(macro, id##1) TIMES_64(macro, id##2) TIMES_64(macro, id##3)
#define CALL_LEAF(id) leaf();

/* Calls `leaf` from 1,024 sites, so the runtime's tables must grow. */
COUNTED void call_from_many_sites(void) {
    TIMES_256(CALL_LEAF, 0) TIMES_256(CALL_LEAF, 1) TIMES_256(CALL_LEAF, 2) TIMES_256(CALL_LEAF, 3)
    KEEP();
}
