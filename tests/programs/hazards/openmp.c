#include "hazards.h"

EMPTY(work)
COUNTED void parallel(void) {
#pragma omp parallel for num_threads(4) schedule(dynamic, 10)
    for (int index = 0; index < 4000; index++) work();
}

MAIN(CASE(parallel))
