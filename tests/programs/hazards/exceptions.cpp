#include "hazards.h"
#include <execinfo.h>
#include <dlfcn.h>

extern "C" {
EMPTY(marker)
EMPTY(cleanup)
struct Guard {
    UNHOOKED ~Guard() { cleanup(); KEEP(); }
};
COUNTED void third() { Guard guard; throw 7; }
COUNTED void second() { Guard guard; third(); KEEP(); }
COUNTED void first() { Guard guard; second(); KEEP(); }
/* A larger frame than the thrower's, so that its address alone does not show who called it. */
COUNTED void wide_marker() { volatile char room[900]; room[0] = 1; KEEP(); }

COUNTED void catcher() {
    try { first(); } catch (int value) { CHECK(value == 7); }
    wide_marker();
    marker();
    KEEP();
}

COUNTED void thrower() { throw 1; }
COUNTED void loop() {
    REPEAT(10000) {
        try { thrower(); } catch (int) {}
        marker();
    }
}

COUNTED int descend(int depth) {
    if (depth == 0) thrower();
    if (depth != 5) { int below = descend(depth - 1); KEEP(); return below + 1; }
    try { descend(depth - 1); } catch (int) {}
    return 0;
}
COUNTED void recursive() { REPEAT(10) { CHECK(descend(8) == 3); marker(); } }

static ucontext_t home, fibers[2];
COUNTED void yield_from(int fiber) { swapcontext(&fibers[fiber], &home); KEEP(); }
EMPTY(in_a)
EMPTY(in_b)
COUNTED void fiber_a() { REPEAT(20) { yield_from(0); in_a(); } }
COUNTED void fiber_b() {
    REPEAT(20) {
        yield_from(1);
        try { thrower(); } catch (int) {}
        in_b();
    }
}
COUNTED void *resume(void *fiber) { swapcontext(&home, &fibers[(long)fiber]); marker(); return NULL; }
COUNTED void switching() {
    for (int fiber = 0; fiber < 2; fiber++) {
        getcontext(&fibers[fiber]);
        fibers[fiber].uc_stack.ss_sp = malloc(fibers[fiber].uc_stack.ss_size = 1 << 16);
        fibers[fiber].uc_link = &home;
        makecontext(&fibers[fiber], fiber ? fiber_b : fiber_a, 0);
    }
    for (int turn = 0; turn < 21; turn++) {
        if (turn % 3 == 1) run_thread(resume, 0); else resume(0);
        resume((void *)1);
    }
}

COUNTED void leave(void *value) { Guard guard; pthread_exit(value); }
COUNTED void *exiting(void *value) { leave(value); return NULL; }
static volatile int is_waiting;
COUNTED void wait_forever() { Guard guard; is_waiting = 1; for (;;) pause(); }
COUNTED void *cancelled(void *) { wait_forever(); return NULL; }
COUNTED void thread_ends() {
    CHECK(run_thread(exiting, &home) == &home);
    pthread_t thread;
    void *result;
    pthread_create(&thread, NULL, cancelled, NULL);
    while (!is_waiting) usleep(100);
    pthread_cancel(thread);
    pthread_join(thread, &result);
    CHECK(result == PTHREAD_CANCELED);
    marker();
    KEEP();
}

COUNTED void *busy_with_loader(void *) {
    long rounds = 0;
    FOR_CPU_MS(30) {
        void *frames[16];
        int depth = backtrace(frames, 16);
#ifndef __arm__ /* There even a plain build's can stop at once. */
        CHECK(depth > 1);
#endif
        try { thrower(); } catch (int) {}
        dlclose(dlopen("libresolv.so.2", RTLD_NOW));
        free(malloc(100000));
        rounds++;
    }
    return (void *)rounds;
}
COUNTED void loader() {
    pthread_t threads[3];
    long rounds = 0;
    for (auto &thread : threads) pthread_create(&thread, NULL, busy_with_loader, NULL);
    for (auto &thread : threads) { void *own; pthread_join(thread, &own); rounds += (long)own; }
    expect_calls("thrower", rounds);
}

struct Local {
    UNHOOKED ~Local() { cleanup(); KEEP(); }
};
static pthread_key_t key;
COUNTED void again(void *round) { marker(); if ((long)round < 4) pthread_setspecific(key, (char *)round + 1); }
COUNTED void *with_locals(void *) { thread_local Local local; pthread_setspecific(key, (void *)1); return &local; }
COUNTED void destructors() { pthread_key_create(&key, again); REPEAT(3) run_thread(with_locals, NULL); }
}

MAIN(CASE(catcher); CASE(loop); CASE(recursive); CASE(switching); CASE(thread_ends); CASE(loader); CASE(destructors))
