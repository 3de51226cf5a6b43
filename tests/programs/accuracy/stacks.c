/* Call chains that end in `spin_and_sleep`, which takes both on-CPU and off-CPU time. */
#include "../hazards/hazards.h"
#include <alloca.h>

static int sleep_microseconds;

COUNTED void spin_and_sleep(void) {
    BURN_MS(40);
    usleep(sleep_microseconds);
    KEEP();
}

COUNTED void use_alloca(int size) { *(volatile char *)alloca(size) = 0; spin_and_sleep(); KEEP(); }
COUNTED void realign_stack(void) { _Alignas(256) volatile char buffer[256]; buffer[0] = 1; use_alloca(999); buffer[1] = 1; }
COUNTED void recurse(int depth) { if (depth > 0) recurse(depth - 1); else spin_and_sleep(); KEEP(); }
COUNTED int compare(const void *left, const void *right) { spin_and_sleep(); return 0; }
COUNTED void sort(void) { int values[2] = {0}; qsort(values, 2, sizeof *values, compare); KEEP(); }
COUNTED void handle_signal(int number) { spin_and_sleep(); KEEP(); }
COUNTED void raise_signal(void) { signal(SIGUSR1, handle_signal); raise(SIGUSR1); KEEP(); }
COUNTED void start_recursion(void) { recurse(5); KEEP(); }
COUNTED void *run_chain(void *chain) { ((void (*)(void))chain)(); return NULL; }

/* The chains sleep concurrently, for long enough that a descheduled observer still sees them. */
COUNTED void all_chains(void) {
    void *chains[] = {start_recursion, sort, raise_signal, spin_and_sleep};
    pthread_t threads[4];
    sleep_microseconds = 1000000;
    for (int index = 0; index < 4; index++) CHECK(pthread_create(&threads[index], NULL, run_chain, chains[index]) == 0);
    realign_stack();
    for (int index = 0; index < 4; index++) pthread_join(threads[index], NULL);
}

/* Has neither an unwind table nor a frame pointer, as generated code often does. */
void call_without_unwind_table(void (*callee)(void));
__asm__(".text\n.type call_without_unwind_table, @function\ncall_without_unwind_table:\n"
        "push %rbp\nmov $1, %ebp\ncall *%rdi\npop %rbp\nret\n"
        ".size call_without_unwind_table, . - call_without_unwind_table");

COUNTED void missing_table(void) { call_without_unwind_table(spin_and_sleep); KEEP(); }

MAIN(CASE(all_chains); CASE(missing_table))
