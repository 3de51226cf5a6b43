/* sleepers THREADS MILLISECONDS: the threads all sleep at once. */
#include "burn.h"
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>

static int milliseconds;

KEPT void *sleeper(void *unused) {
    if (poll(NULL, 0, milliseconds) != 0) abort();
    return unused;
}

int main(int count, char **arguments) {
    int sleepers = atoi(arguments[1]);
    pthread_t *threads = calloc(sleepers, sizeof *threads);
    milliseconds = atoi(arguments[2]);
    for (int index = 0; index < sleepers; index++)
        if (pthread_create(&threads[index], NULL, sleeper, NULL) != 0) abort();
    for (int index = 0; index < sleepers; index++) pthread_join(threads[index], NULL);
    return 0;
}
