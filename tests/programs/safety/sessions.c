/* Programs that open and close many recording sessions. */
#include "workload.h"
#include <callmon.h>

#ifdef MANUAL
CALLMON_MANUAL_START;
#endif

static UNHOOKED void run_session(int index) {
    CHECK(callmon_init(&(callmon_options){.mode = CALLMON_MODE_SAMPLED + index % 3}) == CALLMON_OK);
    call_leaf(10);
}

COUNTED void many_sessions(void) {
    long baseline_kib[2];
    for (int index = 0; index < 3000; index++) {
        if (index == 30) baseline_kib[0] = read_status_kib("VmRSS:"), baseline_kib[1] = read_status_kib("VmSize:");
        run_session(index);
        CHECK(callmon_term() == CALLMON_OK);
    }
    CHECK(read_status_kib("VmRSS:") < baseline_kib[0] + 4096);
    CHECK(read_status_kib("VmSize:") < baseline_kib[1] + 32768);
    run_session(1);
    CHECK(callmon_dump("dump") == CALLMON_OK);
}

static volatile int is_finished;

COUNTED void *call_until_finished(void *unused) {
    long call_count = 0;
    for (; !is_finished; call_count++) leaf();
    return (void *)call_count;
}

/* Prints the number of calls of `leaf`. */
COUNTED void concurrent_switches(void) {
    pthread_t threads[3];
    long call_count = 0;
    for (size_t index = 0; index < ARRAY_LENGTH(threads); index++)
        CHECK(pthread_create(&threads[index], NULL, call_until_finished, NULL) == 0);
    REPEAT(40) {
        CHECK(callmon_init(NULL) == CALLMON_OK);
        usleep(200);
        CHECK(callmon_term() == CALLMON_OK);
    }
    is_finished = 1;
    for (size_t index = 0; index < ARRAY_LENGTH(threads); index++) {
        void *result;
        pthread_join(threads[index], &result);
        call_count += (long)result;
    }
    printf("%ld\n", call_count);
    exit(0);
}

MAIN(CASE(many_sessions); CASE(concurrent_switches))
