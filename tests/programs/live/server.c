/* Starts up, says so, and then serves until its input closes. */
#include "burn.h"
#include <poll.h>
#include <stdio.h>

static volatile int sink;

KEPT void start_up(void) { sink++; }
KEPT void serve(void) { BURN(2); }

KEPT int idle(void) {
    struct pollfd input = {.fd = 0, .events = POLLIN};
    return poll(&input, 1, 8) == 0;
}

int main(void) {
    for (int step = 0; step < 1000; step++) start_up();
    serve();
    puts("ready");
    fflush(stdout);
    while (idle()) serve();
    return 0;
}
