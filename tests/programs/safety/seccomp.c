/* Calls `leaf` 1,000 times before and 2,024 times after installing a seccomp filter. */
#include "workload.h"
#include <linux/filter.h>
#include <seccomp.h>
#include <sys/prctl.h>

typedef struct { unsigned listed_action, default_action; int numbers[24]; } Policy;

#define ALLOW_ONLY(...) &(Policy){SECCOMP_RET_ALLOW, SECCOMP_RET_KILL_PROCESS, {SYS_write, SYS_exit, SYS_exit_group, __VA_ARGS__ -1}}
#define DENY(...) &(Policy){SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW, {__VA_ARGS__, -1}}
/* What glibc needs to start and join a thread, and to fork and wait. */
#define CLONE_CALLS SYS_clone, SYS_clone3, SYS_mmap, SYS_mprotect, SYS_munmap, SYS_madvise, SYS_brk, SYS_futex, \
    SYS_rt_sigprocmask, SYS_rt_sigaction, SYS_set_robust_list, SYS_rseq, SYS_getrandom, SYS_wait4,

static UNHOOKED struct sock_fprog *compile_policy(const Policy *policy) {
    static struct sock_filter instructions[64] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0)};
    static struct sock_fprog program = {1, instructions};
    for (const int *number = policy->numbers; *number >= 0; number++) {
        instructions[program.len++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, *number, 0, 1);
        instructions[program.len++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, policy->listed_action);
    }
    instructions[program.len++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, policy->default_action);
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    return &program;
}

static UNHOOKED void install_by_prctl(const Policy *policy) {
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, compile_policy(policy)) == 0);
}

static UNHOOKED void install_by_syscall(const Policy *policy, unsigned flags) {
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, compile_policy(policy)) == 0);
}

/* Makes no system call, and lasts for many sampling periods. */
COUNTED void *run_workload(void *unused) {
    call_leaf(1000);
    call_from_many_sites();
    REPEAT(20000000) {}
    return unused;
}

COUNTED void by_prctl(void) { install_by_prctl(ALLOW_ONLY(SYS_rt_sigreturn,)); }
COUNTED void by_syscall(void) { install_by_syscall(ALLOW_ONLY(), 0); }
COUNTED void without_sigreturn(void) { install_by_prctl(DENY(SYS_rt_sigreturn)); }
COUNTED void without_mmap(void) { install_by_prctl(DENY(SYS_mmap, SYS_mremap, SYS_munmap, SYS_mprotect)); }

COUNTED void by_libseccomp(void) {
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_KILL_PROCESS);
    CHECK(seccomp_rule_add(filter, SCMP_ACT_ALLOW, SYS_write, 1, SCMP_A0(SCMP_CMP_EQ, STDOUT_FILENO)) == 0);
    CHECK(seccomp_rule_add(filter, SCMP_ACT_ALLOW, SYS_exit_group, 0) == 0);
    CHECK(seccomp_rule_add(filter, SCMP_ACT_ALLOW, SYS_brk, 0) == 0);
    CHECK(seccomp_load(filter) == 0);
}

COUNTED void stacked_filters(void) {
    install_by_prctl(DENY(SYS_openat, SYS_rt_sigprocmask));
    REPEAT(5000000) {}
    install_by_prctl(ALLOW_ONLY());
}

COUNTED void failing_calls(void) {
    Policy *policy = ALLOW_ONLY(SYS_rt_sigreturn,);
    policy->default_action = SECCOMP_RET_ERRNO | EPERM;
    install_by_prctl(policy);
}

COUNTED void strict_mode(void) {
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
    run_workload(NULL);
    syscall(SYS_exit, 0);
}

static volatile int has_thread_started, is_filter_installed, has_thread_finished;

COUNTED void *run_synchronized_thread(void *unused) {
    for (has_thread_started = 1; !is_filter_installed;) {}
    run_workload(NULL);
    for (has_thread_finished = 1;;) {}
}

COUNTED void thread_sync(void) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, run_synchronized_thread, NULL) == 0);
    while (!has_thread_started) {}
    install_by_syscall(ALLOW_ONLY(), SECCOMP_FILTER_FLAG_TSYNC);
    for (is_filter_installed = 1; !has_thread_finished;) {}
    exit(0);
}

COUNTED void thread_afterwards(void) {
    install_by_prctl(ALLOW_ONLY(CLONE_CALLS));
    run_thread(run_workload, NULL);
    exit(0);
}

COUNTED void fork_afterwards(void) {
    install_by_prctl(ALLOW_ONLY(CLONE_CALLS));
    pid_t child = fork();
    if (child == 0) run_workload(NULL); else wait_for(child);
    exit(0);
}

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IONBF, 0);
    call_leaf(1000);
    CASE(by_prctl); CASE(by_syscall); CASE(by_libseccomp); CASE(without_sigreturn); CASE(without_mmap);
    CASE(stacked_filters); CASE(failing_calls);
    CASE(strict_mode); CASE(thread_sync); CASE(thread_afterwards); CASE(fork_afterwards);
    run_workload(NULL);
    puts("done");
    return 0;
}
