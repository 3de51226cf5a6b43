/* Programs that run under a low RLIMIT_SIGPENDING. */
#include "workload.h"

static UNHOOKED long get_queue_limit(void) {
    struct rlimit limit;
    getrlimit(RLIMIT_SIGPENDING, &limit);
    return limit.rlim_cur;
}

/* Each timer takes one entry of the signal queue. */
static UNHOOKED void create_timers(void) {
    timer_t timer;
    REPEAT(get_queue_limit() * 3 / 4) CHECK(timer_create(CLOCK_MONOTONIC, NULL, &timer) == 0);
}

COUNTED void recurse(int depth) {
    if (depth > 1) recurse(depth - 1); else spin_ms(100);
    KEEP();
}

COUNTED void *run_deep_thread(void *unused) {
    recurse(900);
    call_leaf(500);
    return unused;
}

COUNTED void deep_stacks(void) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, run_deep_thread, NULL) == 0);
    run_deep_thread(NULL);
    pthread_join(thread, NULL);
}

/* glibc's wrapper would remove signal 33 from the set. */
COUNTED void blocked_by_syscall(void) {
    unsigned long long all_signals = ~0ULL, previous_mask;
    CHECK(syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all_signals, &previous_mask, 8) == 0);
    BURN_MS(150);
    call_leaf(1000);
    create_timers();
    CHECK(syscall(SYS_rt_sigprocmask, SIG_SETMASK, &previous_mask, NULL, 8) == 0);
    spin_ms(100);
}

COUNTED void *run_short_thread(void *unused) {
    BURN_MS(30);
    call_leaf(1000);
    return unused;
}

COUNTED void full_queue(void) {
    sigset_t signals;
    siginfo_t info;
    int queued_count = 0;
    sigemptyset(&signals);
    sigaddset(&signals, SIGRTMIN);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    while (sigqueue(getpid(), SIGRTMIN, (union sigval){.sival_int = queued_count}) == 0) queued_count++;
    CHECK(errno == EAGAIN && queued_count >= get_queue_limit() * 3 / 4);
    BURN_MS(100);
    run_thread(run_short_thread, NULL);
    for (int index = 0; index < queued_count; index++)
        CHECK(sigwaitinfo(&signals, &info) == SIGRTMIN && info.si_value.sival_int == index);
    spin_ms(100);
}

COUNTED void many_threads(void) {
    run_with_threads(500, create_timers);
    spin_ms(100);
}

MAIN(CASE(deep_stacks); CASE(blocked_by_syscall); CASE(full_queue); CASE(many_threads))
