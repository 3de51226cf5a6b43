/* Calls of known lengths on the wall clock. The first argument picks them. */
#include "../hazards/hazards.h"

COUNTED void nap(int ms) { usleep(ms * 1000); KEEP(); }
COUNTED void spin(void) { BURN_MS(20); }
COUNTED void naps(void) { nap(10); nap(40); nap(20); spin(); KEEP(); }

COUNTED int fib(int n) { if (n == 0) nap(1); int sum = n < 2 ? n : fib(n - 1) + fib(n - 2); KEEP(); return sum; }
COUNTED void recursion(void) { fib(8); BURN_MS(8); }

COUNTED void roomy(void) { volatile char room[50000]; room[0] = 1; nap(0); KEEP(); }
COUNTED void still_open(void) { roomy(); usleep(20000); exit(0); }

COUNTED void *sleeper(void *unused) { nap(30); return unused; }
COUNTED void together(void) {
    pthread_t threads[4];
    for (int index = 0; index < 4; index++) pthread_create(&threads[index], NULL, sleeper, NULL);
    for (int index = 0; index < 4; index++) pthread_join(threads[index], NULL);
}

/* Every order of the two makes a path of its own. */
COUNTED void right(int depth);
COUNTED void left(int depth) { if (depth) { left(depth - 1); right(depth - 1); } KEEP(); }
COUNTED void right(int depth) { if (depth) { left(depth - 1); right(depth - 1); } else REPEAT(300) {} KEEP(); }
COUNTED void explodes(void) { left(14); KEEP(); }

EMPTY(step)
COUNTED void chosen(void) { REPEAT(3) step(); BURN_MS(20); }
COUNTED void sometimes(void) { REPEAT(2) { step(); spin(); chosen(); } step(); KEEP(); }

COUNTED void first(void) { nap(1); KEEP(); }
COUNTED void last(void) { nap(1); KEEP(); }
COUNTED void long_run(void) { first(); REPEAT(100000) step(); last(); KEEP(); }
COUNTED void killed_tracing(void) { long_run(); raise(SIGKILL); }

COUNTED void quits(void) { nap(30); _exit(0); }
COUNTED void never_returns(void) { BURN_MS(10); _exit(0); }

MAIN(CASE(quits); CASE(never_returns); CASE(naps); CASE(recursion); CASE(still_open); CASE(together); CASE(explodes); CASE(sometimes); CASE(long_run);
     CASE(killed_tracing))
