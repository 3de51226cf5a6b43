/* Rank N makes (N + 1) * 100 steps. */
#include "burn.h"
#include <mpi.h>

static volatile int sink;

KEPT void step(void) { sink++; }
KEPT void report(void) { sink--; }

int main(int count, char **arguments) {
    int rank;
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int steps = (rank + 1) * 100; steps > 0; steps--) step();
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0) report();
    return MPI_Finalize();
}
