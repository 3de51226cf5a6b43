#include "hazards.h"

EMPTY(work)
COUNTED void known_work(void) { REPEAT(1000) work(); }

COUNTED void killed(void) { known_work(); raise(SIGKILL); }
COUNTED void terminated(void) { known_work(); raise(SIGTERM); }
COUNTED void aborted(void) { known_work(); abort(); }
COUNTED void quits(void) { known_work(); _exit(3); }
COUNTED void exits(void) { known_work(); exit(4); }
COUNTED void crashes(void) { known_work(); *(volatile int *)8 = 1; }
COUNTED int forever(volatile int depth) { volatile char room[2000]; room[0] = 1; return depth < 0 ? 0 : forever(depth + 1) + room[0]; }
COUNTED void overflows(void) { known_work(); forever(0); KEEP(); }

COUNTED void on_overflow(int signal) { _exit(signal + 1); }
COUNTED int endless(volatile int depth) { int below = depth < 0 ? 0 : endless(depth + 1); KEEP(); return below + 1; }
COUNTED void *overflowing(void *unused) {
    static char room[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = room, .ss_size = sizeof room}, NULL);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_overflow, .sa_flags = SA_ONSTACK}, NULL);
    endless(0);
    return unused;
}
COUNTED void handles_overflow(void) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 256 << 10);
    pthread_create(&thread, &attributes, overflowing, NULL);
    pthread_join(thread, NULL);
}

COUNTED void *never_done(void *unused) { for (;;) known_work(); return unused; }
EMPTY(marker)
COUNTED void leaves_threads(void) {
    REPEAT(4) {
        pthread_t thread;
        pthread_create(&thread, NULL, never_done, NULL);
        pthread_detach(thread);
    }
    marker();
    KEEP();
}

COUNTED void *outlives(void *unused) { usleep(5000); known_work(); return unused; }
COUNTED void main_leaves_first(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, outlives, NULL);
    pthread_exit(NULL);
}

MAIN(CASE(killed); CASE(terminated); CASE(aborted); CASE(quits); CASE(exits); CASE(crashes); CASE(overflows);
     CASE(handles_overflow); CASE(leaves_threads); CASE(main_leaves_first))
