/* Waits for 200 ms in each of several ways at once, and fails if a wait is interrupted. */
#define _GNU_SOURCE
#include "burn.h"
#include <alloca.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static const struct timespec nap = {.tv_nsec = 200000000};
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t started;
static int ends[2];
static volatile int sink;

#define CHECK(condition) ((condition) ? (void)sink++ : _exit(3))

KEPT void on_sleep(void) { CHECK(nanosleep(&nap, NULL) == 0); }
KEPT void on_lock(void) { CHECK(pthread_mutex_lock(&lock) == 0); }
KEPT void on_poll(void) { CHECK(poll(NULL, 0, 200) == 0); }
KEPT void on_cpu(void) { BURN(100); }

KEPT void earlier(int depth) {
    if (depth > 0) earlier(depth - 1);
    sink++;
}

/* The buffers of these two still hold the frames of `earlier`. */
KEPT void on_pipe(void) {
    char buffer[2048];
    CHECK(read(ends[0], buffer, 1) == 1);
}

KEPT void on_alloca(size_t size) {
    earlier(100);
    struct timespec *left = alloca(size);
    CHECK(nanosleep(&nap, left) == 0);
}

KEPT void *worker(void *name) {
    pthread_setname_np(pthread_self(), name);
    pthread_barrier_wait(&started);
    earlier(100);
    if (!strcmp(name, "lock")) on_lock();
    if (!strcmp(name, "pipe")) on_pipe();
    if (!strcmp(name, "alloca")) on_alloca(2048 + sink % 2);
    if (!strcmp(name, "cpu")) on_cpu();
    sink++;
    return NULL;
}

int main(int count, char **arguments) {
    char *names[] = {"lock", "pipe", "alloca", "cpu"};
    pthread_t threads[4];
    if (fork() == 0) {
        on_poll();
        exit(0);
    }
    CHECK(pipe(ends) == 0);
    pthread_barrier_init(&started, NULL, 5);
    pthread_mutex_lock(&lock);
    for (int index = 0; index < 4; index++) pthread_create(&threads[index], NULL, worker, names[index]);
    pthread_barrier_wait(&started);
    on_sleep();
    pthread_mutex_unlock(&lock);
    CHECK(write(ends[1], "", 1) == 1);
    for (int index = 0; index < 4; index++) pthread_join(threads[index], NULL);
    int status;
    CHECK(wait(&status) > 0 && status == 0);
    if (count > 1) raise(SIGKILL);
    return 0;
}
