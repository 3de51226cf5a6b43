#include "hazards.h"
#include <alloca.h>

EMPTY(marker)
static jmp_buf outer, inner;
COUNTED void dive(int depth, jmp_buf target) {
    if (depth == 1) longjmp(target, 1);
    if (depth > 1) dive(depth - 1, target);
    KEEP();
}
COUNTED void middle(void) {
    REPEAT(10) {
        if (!setjmp(inner)) dive(5, inner);
        marker();
    }
    dive(5, outer);
    KEEP();
}
COUNTED void two_buffers(void) { REPEAT(10) { if (!setjmp(outer)) middle(); marker(); } }

COUNTED void returns_normally(void) { if (!setjmp(inner)) dive(3, inner); }
COUNTED void missing_exit(void) { returns_normally(); REPEAT(100) marker(); }

COUNTED long deeper(long depth) { long below = depth ? deeper(depth - 1) : 0; KEEP(); return below + 1; }
COUNTED void *deep_thread(void *unused) { CHECK(deeper(100000) == 100001); marker(); return unused; }
COUNTED void deep(void) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 64 << 20);
    pthread_create(&thread, &attributes, deep_thread, NULL);
    pthread_join(thread, NULL);
}

COUNTED void grows(int size) { memset(alloca(size), 0, size); KEEP(); marker(); KEEP(); }
COUNTED void growing_frames(void) { for (int size = 1; size <= 300; size++) { grows(size * 7); marker(); } }

COUNTED int compare(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }
COUNTED void callbacks(void) {
    REPEAT(50) {
        int pair[2] = {2, 1};
        if (!setjmp(inner)) dive(2, inner);
        qsort(pair, 2, sizeof *pair, compare);
        CHECK(pair[0] == 1);
    }
}

static ucontext_t home, fiber;
COUNTED void on_tiny_stack(void) { marker(); FOR_CPU_MS(30) REPEAT(20000) {} }
COUNTED void tiny_fiber(void) {
    static struct { char canary[8192], stack[2048] __attribute__((aligned(16))); } room;
    seconds_of(CLOCK_THREAD_CPUTIME_ID);
    marker();
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = room.stack, .ss_size = sizeof room.stack};
    fiber.uc_link = &home;
    makecontext(&fiber, on_tiny_stack, 0);
    swapcontext(&home, &fiber);
    for (unsigned at = 0; at < sizeof room.canary; at++) CHECK(room.canary[at] == 0);
}

MAIN(CASE(two_buffers); CASE(missing_exit); CASE(deep); CASE(growing_frames); CASE(callbacks); CASE(tiny_fiber))
