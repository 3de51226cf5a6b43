/* Records one session for each argument, which is `sampled` or `timed`. */
#include <callmon.h>
#include <string.h>
#include <time.h>

static volatile unsigned long iteration_count;

__attribute__((noipa)) void inner(void) {
    clock_t end = clock() + CLOCKS_PER_SEC / 100;
    while (clock() < end)
        for (int index = 0; index < 100000; index++) iteration_count++;
}

/* With -O2, this is a tail call. */
__attribute__((noipa)) void outer(void) { inner(); }

__attribute__((noipa)) void run_workload(void) {
    for (int index = 0; index < 7; index++) outer();
    iteration_count = 0;
}

int main(int argument_count, char **arguments) {
    for (int index = 1; index < argument_count; index++) {
        int is_timed = strcmp(arguments[index], "timed") == 0;
        callmon_options options = {.mode = is_timed ? CALLMON_MODE_TIMED : CALLMON_MODE_SAMPLED};
        if (callmon_init(&options) != CALLMON_OK) return 1;
        run_workload();
        if (callmon_term() != CALLMON_OK) return 2;
    }
}
