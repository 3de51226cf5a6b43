/* Times the parts of a frame, in code that has no compiler hooks.
 *
 *   callmon install --prefix prefix
 *   cc -O2 frames.c -Iprefix/include prefix/lib/libcallmon.a -o frames
 *   ./frames && callmon tree frames.profile
 */
#include <callmon.h>
#include <stdio.h>

CALLMON_MANUAL_START;

static void work(int amount) {
    for (volatile int step = 0; step < amount; step++) {}
}

int main(void) {
    callmon_options options = {.mode = CALLMON_MODE_TIMED};
    int error = callmon_init(&options);
    for (int frame = 0; frame < 100; frame++) {
        callmon_region_begin("frame");
        callmon_region_begin("physics");
        work(frame == 42 ? 2000000 : 20000);
        callmon_region_end();
        work(50000);
        callmon_region_end();
    }
    if (error == CALLMON_OK) error = callmon_dump("frames.profile");
    if (error != CALLMON_OK) fprintf(stderr, "%s\n", callmon_error_message(error));
    callmon_term();
    return error != CALLMON_OK;
}
