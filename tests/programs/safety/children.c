/* Programs with child processes. Each child calls `leaf` 10 times. */
#include "workload.h"
#include <spawn.h>

enum { CHILD_COUNT = 40 };
static char *worker_arguments[] = {"./worker", "worker", NULL};

COUNTED void worker(void) { call_leaf(10); KEEP(); }

static UNHOOKED void fork_children(void (*terminate)(void)) {
    REPEAT(CHILD_COUNT) {
        pid_t child = fork();
        if (child == 0) { worker(); terminate(); }
        CHECK(waitpid(child, NULL, 0) == child);
    }
}

static UNHOOKED void call_exit(void) { exit(0); }
static UNHOOKED void call_raw_exit(void) { _exit(0); }
static UNHOOKED void call_exec(void) { execl("/bin/true", "true", NULL); }
static UNHOOKED void call_kill(void) { raise(SIGKILL); }

COUNTED void exiting(void) { fork_children(call_exit); }
COUNTED void raw_exiting(void) { fork_children(call_raw_exit); }
COUNTED void executing(void) { fork_children(call_exec); }
COUNTED void killed(void) { fork_children(call_kill); }

static char *own_environment[] = {"LANG=C", NULL};

COUNTED void spawn_with_environment(void) {
    pid_t child;
    CHECK(posix_spawn(&child, "./worker", NULL, NULL, worker_arguments, own_environment) == 0);
    wait_for(child);
}

COUNTED void execle_with_environment(void) {
    pid_t child = vfork();
    if (child == 0) _exit(execle("./worker", "worker", "worker", NULL, own_environment));
    wait_for(child);
}

COUNTED void execv_after_clearenv(void) {
    pid_t child = fork();
    if (child == 0) { clearenv(); _exit(execv("./worker", worker_arguments)); }
    wait_for(child);
}

COUNTED void system_after_unsetenv(void) {
    unsetenv("LD_PRELOAD");
    CHECK(system("./worker worker") == 0);
}

/* The runtime reserves more file space for a program that imports `chroot`. */
COUNTED void changed_root(void) {
    worker();
#ifdef IMPORT_CHROOT
    CHECK(chroot("root") == 0 && chdir("/") == 0);
#endif
    call_from_many_sites();
    exiting();
}

MAIN(CASE(worker); CASE(exiting); CASE(raw_exiting); CASE(executing); CASE(killed); CASE(spawn_with_environment);
     CASE(execle_with_environment); CASE(execv_after_clearenv); CASE(system_after_unsetenv); CASE(changed_root))
