#include "hazards.h"
#include <spawn.h>
#include <sys/stat.h>

EMPTY(before)
EMPTY(in_parent)
EMPTY(in_child)
EMPTY(in_grandchild)
static char *program;

COUNTED void forks(void) {
    REPEAT(100) before();
    for (int child = 1; child <= 3; child++) {
        pid_t pid = fork();
        if (pid == 0) {
            REPEAT(child * 10) in_child();
            before();
            exit(0);
        }
        wait_for(pid);
    }
    in_parent();
    KEEP();
}

/* libc does not know of this child, so it runs no fork handlers. */
COUNTED void forks_behind_libc(void) {
    REPEAT(2) {
        before();
        pid_t pid = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
        if (pid == 0) { REPEAT(7) before(); _exit(0); }
        wait_for(pid);
    }
}

COUNTED void *busy(void *stop) { while (!*(volatile int *)stop) { in_parent(); KEEP(); } return NULL; }
COUNTED void forks_among_threads(void) {
    static int stop;
    pthread_t thread;
    pthread_create(&thread, NULL, busy, &stop);
    REPEAT(10) {
        pid_t pid = fork();
        if (pid == 0) { in_child(); _exit(0); }
        wait_for(pid);
    }
    stop = 1;
    pthread_join(thread, NULL);
}

COUNTED void forks_when_large(void) {
    size_t size = 128 << 20;
    char *room = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    CHECK(room != MAP_FAILED);
    pid_t pid = fork();
    if (pid == 0) { in_child(); _exit(0); }
    wait_for(pid);
}

COUNTED void spawned(void) { REPEAT(5) in_child(); _exit(0); }
COUNTED void spawns(void) {
    char *arguments[] = {program, "spawned", NULL};
    pid_t pid = vfork();
    if (pid == 0) { before(); execv(program, arguments); _exit(1); }
    wait_for(pid);
    CHECK(posix_spawn(&pid, program, NULL, NULL, arguments, environ) == 0);
    wait_for(pid);
    CHECK(system("exit 5") == 5 << 8);
    in_parent();
    KEEP();
}

/* Its timers are armed and its samples flowing when it calls exec. */
COUNTED void executes(void) { before(); BURN_MS(25); execl(program, program, "after_exec", NULL); KEEP(); }
COUNTED void after_exec(void) { BURN_MS(10); in_child(); execl("/bin/sh", "sh", "-c", "unset LD_PRELOAD; exec /bin/echo plain", NULL); KEEP(); }

#define TEN(f, n) f(n##0) f(n##1) f(n##2) f(n##3) f(n##4) f(n##5) f(n##6) f(n##7) f(n##8) f(n##9)
#define CALL(n) in_child();
#define TEN_CALLS(n) TEN(CALL, n)
COUNTED void many_sites(void) { TEN_CALLS(1) TEN_CALLS(2) TEN_CALLS(3) TEN_CALLS(4) TEN_CALLS(5) KEEP(); }

COUNTED void daemon_work(void) {
    int number = dup(0);
    CHECK(close(number) == 0);
    for (int descriptor = 3; descriptor < 1024; descriptor++) close(descriptor);
    int data = open("data", O_RDWR | O_CREAT | O_TRUNC, 0644);
    CHECK(data == 3 && chdir("/") == 0);
    if (geteuid() == 0) CHECK(setgid(65534) == 0 && setuid(65534) == 0);
    many_sites();
    REPEAT(2) {
        pid_t worker = fork();
        if (worker == 0) { REPEAT(20) in_grandchild(); many_sites(); BURN_MS(10); _exit(0); }
        wait_for(worker);
    }
    struct stat file;
    CHECK(write(data, "mine", 4) == 4 && fstat(data, &file) == 0 && file.st_size == 4);
}
COUNTED void daemonises(void) {
    pid_t pid = fork();
    if (pid == 0) { setsid(); daemon_work(); _exit(0); }
    wait_for(pid);
}

MAIN(program = argv[0]; CASE(forks); CASE(forks_behind_libc); CASE(forks_among_threads); CASE(forks_when_large);
     CASE(spawned); CASE(spawns); CASE(executes); CASE(after_exec); CASE(daemonises))
