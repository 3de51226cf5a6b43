#include "../hazards/hazards.h"

void *worker(void *);

int main(void) { return run_thread(worker, NULL) != NULL; }
