/* Of three waits, only the one in a signal handler is meant to be kept. */
#include "burn.h"
#include <callmon.h>
#include <poll.h>
#include <signal.h>

static volatile int sink;

KEPT void cleared(void) { sink = poll(NULL, 0, 150); }
KEPT void paused(void) { sink = poll(NULL, 0, 150); }
KEPT void handler(int number) { sink = poll(NULL, 0, 150); }
KEPT void interrupted(void) { sink = raise(SIGUSR1); }

/* The observer learns of a change at its next look, so a margin lies on each side. */
KEPT void margin(void) { sink = poll(NULL, 0, 100); }

int main(void) {
    signal(SIGUSR1, handler);
    cleared();
    margin();
    callmon_clear();
    callmon_pause();
    margin();
    paused();
    margin();
    callmon_resume();
    interrupted();
    return 0;
}
