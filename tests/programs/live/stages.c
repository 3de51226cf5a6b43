/* stages STEADY_MS HOT_MS CALLS. Each build gives EXTRA its own name. */
#include "burn.h"
#include <stdlib.h>

static volatile int sink;

KEPT void steady(int milliseconds) { BURN(milliseconds); }
KEPT void hot(int milliseconds) { BURN(milliseconds); }
KEPT void counted(void) { sink++; }
KEPT void EXTRA(void) { sink--; }

int main(int count, char **arguments) {
    steady(atoi(arguments[1]));
    hot(atoi(arguments[2]));
    for (int calls = atoi(arguments[3]); calls > 0; calls--) counted();
    EXTRA();
    return 0;
}
