/* Programs that lock their memory or run under RLIMIT_AS. */
#include "workload.h"

static UNHOOKED void run_locked(int flags) {
    call_leaf(1000);
    CHECK(mlockall(flags) == 0);
    long locked_kib = read_status_kib("VmLck:");
    CHECK(locked_kib > 0 || !(flags & MCL_CURRENT));
    memset(map_anonymous(2 * MIB), 1, 2 * MIB);
    CHECK(read_status_kib("VmLck:") >= locked_kib + 2048 || !(flags & MCL_FUTURE));
    call_from_many_sites();
    run_with_threads(8, leaf);
    spin_ms(40);
    CHECK(read_status_kib("VmHWM:") < 32 << 10);
}

COUNTED void lock_current(void) { run_locked(MCL_CURRENT); }
COUNTED void lock_future(void) { run_locked(MCL_FUTURE); }
COUNTED void lock_all(void) { run_locked(MCL_CURRENT | MCL_FUTURE); }
COUNTED void lock_on_fault(void) { run_locked(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT); }

static UNHOOKED void allocate_heap(void) { map_anonymous(128 * MIB); }

/* With the threads' stacks it needs about 260 MiB. */
COUNTED void many_threads(void) { run_with_threads(1000, allocate_heap); }

MAIN(CASE(lock_current); CASE(lock_future); CASE(lock_all); CASE(lock_on_fault); CASE(many_threads))
