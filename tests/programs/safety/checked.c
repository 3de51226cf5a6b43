/* A correct program and two faulty ones, for ThreadSanitizer and Memcheck. */
#include "workload.h"

static volatile int shared_value;

COUNTED void handle_signal(int number, siginfo_t *info, void *context) { leaf(); KEEP(); }

COUNTED void correct(void) {
    CHECK(sigaltstack(&(stack_t){.ss_sp = map_anonymous(MIB), .ss_size = MIB}, NULL) == 0);
    set_handler(SIGUSR1, handle_signal, SA_ONSTACK);
    raise(SIGUSR1);
    run_with_threads(4, leaf);
    spin_ms(30);
    pid_t child = fork();
    if (child == 0) { call_leaf(10); exit(0); }
    wait_for(child);
}

COUNTED void *write_shared_value(void *unused) { shared_value = 1; return unused; }

COUNTED void data_race(void) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, write_shared_value, NULL) == 0);
    while (!shared_value) usleep(1000);
    pthread_join(thread, NULL);
}

COUNTED void heap_overflow(void) {
    volatile char *volatile buffer = malloc(8);
    shared_value = buffer[8];
}

MAIN(CASE(correct); CASE(data_race); CASE(heap_overflow))
