/* Chooses events through the API. The first argument has them. */
#include "pages.h"
#include <callmon.h>

CALLMON_MANUAL_START;

#define CHECK(call) if ((call) != CALLMON_OK) abort()

SEPARATE void cleared(void) { TOUCH_FRESH_PAGES(700); }

SEPARATE void pausing(void) {
    TOUCH_FRESH_PAGES(100);
    CHECK(callmon_pause());
    TOUCH_FRESH_PAGES(1000);
    usleep(300000);
    CHECK(callmon_resume());
    TOUCH_FRESH_PAGES(20);
}

SEPARATE void second(void) { TOUCH_FRESH_PAGES(50); }

int main(int count, char **arguments) {
    callmon_options options = {.mode = CALLMON_MODE_TIMED, .events = "no-such-event"};
    if (count < 2 || callmon_init(&options) != CALLMON_ERROR_EVENT) return 1;
    if (callmon_status() != CALLMON_OFF) return 2;

    options.events = arguments[1];
    CHECK(callmon_init(&options));
    cleared();
    CHECK(callmon_clear());
    pausing();
    CHECK(callmon_dump("first"));
    CHECK(callmon_term());

    options.events = "minor-faults";
    CHECK(callmon_init(&options));
    second();
    CHECK(callmon_dump("second"));
    CHECK(callmon_term());
}
