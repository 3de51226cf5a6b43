#include "../hazards/hazards.h"

EMPTY(step)
COUNTED void *worker(void *unused) { REPEAT(1000) step(); return unused; }
