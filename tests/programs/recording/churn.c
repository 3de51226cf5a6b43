/* Runs until it is killed. Threads come and go, and count their finished calls in the file `done`. */
#include "../hazards/hazards.h"

static volatile long *done;
EMPTY(unit)
COUNTED void branch(int depth, unsigned path, long worker) {
    if (depth == 0) { unit(); done[worker]++; return; }
    if (path & 1) branch(depth - 1, path / 2, worker); else branch(depth - 1, path / 3, worker);
    KEEP();
}
COUNTED void *job(void *worker) { for (unsigned path = 0; path < 20; path++) branch(path % 9, path * 77, (long)worker); return NULL; }
COUNTED void *steady(void *worker) { for (;;) job(worker); }

int main(void) {
    pthread_t thread;
    done = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, open("done", O_RDWR), 0);
    pthread_create(&thread, NULL, steady, (void *)0);
    for (;;) run_thread(job, (void *)1);
}
