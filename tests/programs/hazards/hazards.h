/* Each file here holds the awkward programs of one kind. Its first argument picks one. */
#define _GNU_SOURCE 1
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#ifdef __clang__
#define COUNTED __attribute__((noinline, used))
#else
#define COUNTED __attribute__((noipa, used))
#endif
#define UNHOOKED __attribute__((no_instrument_function, unused))
/* In these builds the loader runs ifunc resolvers before their calls are bound, even to glibc's hooks. */
#if !defined(RESOLVER) && (defined(__arm__) || (defined(__aarch64__) && defined(__clang__)))
#define RESOLVER UNHOOKED
#elif !defined(RESOLVER)
#define RESOLVER COUNTED
#endif
/* After a call, it keeps that from becoming a jump. */
#define KEEP() __asm__ volatile("" ::: "memory")
#define EMPTY(name) COUNTED void name(void) { KEEP(); }
#define REPEAT(times) for (volatile long repeated = 0; repeated < (times); repeated = repeated + 1)
#define CHECK(condition) ((condition) ? (void)0 : (void)(printf("failed: %s\n", #condition), fflush(stdout), _exit(99)))

static inline UNHOOKED double seconds_of(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

/* The kernel ticks that found this thread running. On a busy machine, a short one can miss them all. */
#define TICKS_IN_THREAD ((clockid_t)-4)
#define FOR_CPU_MS(ms) \
    for (double until = seconds_of(TICKS_IN_THREAD) + (ms) * 1e-3; seconds_of(TICKS_IN_THREAD) < until;)
#define BURN_MS(ms) FOR_CPU_MS(ms) REPEAT(20000) {}

/* For a count that only the program can know. */
static inline UNHOOKED void expect_calls(const char *function, long calls) {
    FILE *file = fopen("expected", "a");
    fprintf(file, "%s %ld\n", function, calls);
    fclose(file);
}

static inline UNHOOKED void *run_thread(void *(*routine)(void *), void *argument) {
    pthread_t thread;
    void *result;
    CHECK(pthread_create(&thread, NULL, routine, argument) == 0);
    pthread_join(thread, &result);
    return result;
}

static inline UNHOOKED void wait_for(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

#define CASE(name) if (strcmp(argv[1], #name) == 0) name()
#define MAIN(cases) \
    int main(int argc, char **argv) { \
        CHECK(argc > 1); \
        cases; \
        puts("done"); \
        return 0; \
    }
