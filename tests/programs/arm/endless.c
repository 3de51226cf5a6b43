/* No function here returns, so without unwind tables only frame pointers lead to the callers. */
#include "../hazards/hazards.h"

#define ENDLESS COUNTED __attribute__((noreturn))

ENDLESS void spins(void) { BURN_MS(60); exit(0); }
ENDLESS void inner(void) { spins(); }
ENDLESS void outer(void) { inner(); }
int main(void) { outer(); }
