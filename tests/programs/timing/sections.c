/* Steers the profiler through callmon.h. The second argument is the mode's number. */
#include "../hazards/hazards.h"
#include <callmon.h>

#ifdef MANUAL
CALLMON_MANUAL_START;
#endif

EMPTY(outside)
EMPTY(inside)
EMPTY(hidden)
EMPTY(cleared)
static callmon_options options;

COUNTED void misuse(void) {
    outside();
    CHECK(callmon_term() == CALLMON_ERROR_NOT_OPEN);
    CHECK(callmon_init(&(callmon_options){.mode = 9}) == CALLMON_ERROR_INVALID);
    CHECK(callmon_init(&options) == CALLMON_OK && callmon_status() == CALLMON_RECORDING);
    inside();
    CHECK(callmon_init(NULL) == CALLMON_ERROR_ALREADY_OPEN);
    CHECK(callmon_dump("missing/folder") == CALLMON_ERROR_UNWRITABLE && callmon_dump(NULL) == CALLMON_ERROR_INVALID);
    CHECK(callmon_set_sampling_period(0) == CALLMON_ERROR_INVALID && callmon_set_sampling_period(500) == CALLMON_OK);
    REPEAT(3) { inside(); CHECK(callmon_dump("dump") == CALLMON_OK); }
    callmon_sizes sizes;
    CHECK(callmon_get_sizes(&sizes) == CALLMON_OK && sizes.entries > 0 && sizes.bytes > 0);
    CHECK(callmon_term() == CALLMON_OK && callmon_term() == CALLMON_ERROR_NOT_OPEN);
    outside();
    KEEP();
}

static pthread_barrier_t turn;
COUNTED void *follower(void *unused) {
    void (*steps[])(void) = {cleared, inside, hidden, inside};
    for (int step = 0; step < 4; step++) {
        pthread_barrier_wait(&turn);
        REPEAT(10) steps[step]();
        pthread_barrier_wait(&turn);
    }
    return unused;
}
UNHOOKED void take_turn(void) { pthread_barrier_wait(&turn); pthread_barrier_wait(&turn); }

COUNTED void spans_pause(void) {
    CHECK(callmon_pause() == CALLMON_OK && callmon_status() == CALLMON_PAUSED);
    take_turn();
    hidden();
    usleep(300000);
    CHECK(callmon_resume() == CALLMON_OK);
}
COUNTED void steering(void) {
    pthread_t thread;
    pthread_barrier_init(&turn, NULL, 2);
    callmon_init(&options);
    pthread_create(&thread, NULL, follower, NULL);
    take_turn();
    cleared();
    CHECK(callmon_clear() == CALLMON_OK);
    take_turn();
    spans_pause();
    take_turn();
    pthread_join(thread, NULL);
    callmon_dump("dump");
}

UNHOOKED void regions(void) {
    callmon_init(&options);
    for (int round = 0; round < 4; round++) {
        char name[16];
        snprintf(name, sizeof name, "inner %d", round % 2);
        callmon_region_begin("outer");
        callmon_region_begin(name);
        BURN_MS(12);
        inside();
        callmon_region_end();
        callmon_region_end();
    }
    callmon_region_end();
    callmon_dump("dump");
}

COUNTED void *in_region(void *unused) { callmon_region_begin("region"); callmon_region_end(); return unused; }
COUNTED void thread_afterwards(void) {
    CHECK(callmon_init(&options) == CALLMON_OK);
    run_thread(in_region, NULL);
    CHECK(callmon_term() == CALLMON_OK);
    run_thread(in_region, NULL);
}

COUNTED void many_calls(void) {
    options.paused = getenv("START_PAUSED") != NULL;
    CHECK(callmon_init(&options) == CALLMON_OK && callmon_resume() == CALLMON_OK);
    REPEAT(3000000) inside();
    CHECK(callmon_dump(options.paused ? "paused" : "running") == CALLMON_OK);
}

COUNTED void busy_pause(void) {
    options.events = "page-faults";
    CHECK(callmon_init(&options) == CALLMON_OK);
    BURN_MS(30);
    CHECK(callmon_pause() == CALLMON_OK);
    BURN_MS(400);
    CHECK(callmon_resume() == CALLMON_OK);
    BURN_MS(30);
    CHECK(callmon_dump("dump") == CALLMON_OK);
}

COUNTED void slow_samples(void) {
    CHECK(callmon_init(&options) == CALLMON_OK && callmon_set_sampling_period(600000) == CALLMON_OK);
    CHECK(callmon_set_sampling_period(49) == CALLMON_ERROR_INVALID && callmon_set_sampling_period(1000001) == CALLMON_ERROR_INVALID);
    inside();
    CHECK(callmon_dump("dump") == CALLMON_OK);
}

COUNTED void between_sections(void) {
    CHECK(callmon_init(&options) == CALLMON_OK);
    inside();
    CHECK(callmon_term() == CALLMON_OK && callmon_clear() == CALLMON_OK);
    outside();
    CHECK(callmon_dump("dump") == CALLMON_OK);
}

COUNTED void long_history(void) {
    callmon_sizes first, last;
    REPEAT(2) { callmon_init(&options); inside(); CHECK(callmon_get_sizes(&first) == CALLMON_OK); callmon_term(); }
    REPEAT(2000) { callmon_init(&options); inside(); CHECK(callmon_get_sizes(&last) == CALLMON_OK); callmon_term(); }
    CHECK(first.entries > 0 && last.entries <= first.entries + 64);
}

MAIN(options.mode = atoi(argv[2]); CASE(misuse); CASE(steering); CASE(regions); CASE(thread_afterwards); CASE(many_calls); CASE(busy_pause); CASE(slow_samples); CASE(between_sections); CASE(long_history))
