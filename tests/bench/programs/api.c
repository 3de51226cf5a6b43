/* Usage: api TASK COUNT. Repeats one use of the C API, and prints the CPU microseconds of each. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "Profiler.h"
#include "callmon.h"

static int region(int i) {
    callmon_region_begin(i % 2 ? "odd" : "even");
    callmon_region_end();
    return 0;
}

static int named_hooks(int i) {
    __PROFILE_ENTRY(i % 2 ? "odd" : "even");
    __PROFILE_EXIT();
    return 0;
}

static int pause_and_resume(int i) { return callmon_pause() || callmon_resume(); }
static int clear(int i) { return region(i) || callmon_clear(); }
static int section(int i) { return callmon_term() || callmon_init(NULL) || region(i); }
static int dump(int i) { return region(i) || callmon_dump("dump") || remove("dump"); }

static const struct {
    const char *name;
    int (*run)(int);
} tasks[] = {{"region", region}, {"named-hooks", named_hooks}, {"pause", pause_and_resume},
             {"clear", clear},   {"section", section},         {"dump", dump}};

int main(int argc, char **argv) {
    if (argc != 3 || callmon_init(NULL)) return 2;
    for (size_t task = 0; task < sizeof tasks / sizeof *tasks; task++) {
        if (strcmp(argv[1], tasks[task].name)) continue;
        struct timespec start, end;
        int count = atoi(argv[2]);
        clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &start);
        for (int i = 0; i < count; i++)
            if (tasks[task].run(i)) return 1;
        clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &end);
        printf("%f\n", ((end.tv_sec - start.tv_sec) * 1e6 + (end.tv_nsec - start.tv_nsec) / 1e3) / count);
    }
    return callmon_term() != 0;
}
