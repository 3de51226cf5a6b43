/* Programs that use or query alternate signal stacks and signal actions. */
#include "workload.h"

enum { STACK_SIZE = 128 << 10, FILL_BYTE = 0x5a };
static __thread char *signal_stack;
static sigjmp_buf jump_buffer;

static UNHOOKED void install_stack(void) {
    signal_stack = map_anonymous(STACK_SIZE);
    CHECK(sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = STACK_SIZE}, NULL) == 0);
}

static UNHOOKED void check_stack_query(int expected_flags) {
    stack_t current;
    CHECK(sigaltstack(NULL, &current) == 0 && current.ss_flags == expected_flags);
    CHECK(current.ss_sp == signal_stack && current.ss_size == (signal_stack ? STACK_SIZE : 0));
}

/* Samples arrive meanwhile, and must not overwrite the frame. */
COUNTED void run_on_signal_stack(int number, siginfo_t *info, void *context) {
    volatile char canary[2048];
    for (size_t index = 0; index < sizeof canary; index++) canary[index] = number;
    CHECK(signal_stack <= (char *)canary && (char *)canary < signal_stack + STACK_SIZE);
    check_stack_query(SS_ONSTACK);
    if (number == SIGUSR2) raise(SIGUSR1);
    spin_ms(8);
    for (size_t index = 0; index < sizeof canary; index++) CHECK(canary[index] == number);
    CHECK(info->si_signo == number);
    leaf();
    if (number == SIGHUP) siglongjmp(jump_buffer, 1);
}

COUNTED void reused_stack(void) {
    install_stack();
    memset(signal_stack, FILL_BYTE, STACK_SIZE);
    spin_ms(40);
    for (int index = 0; index < STACK_SIZE; index++) CHECK(signal_stack[index] == FILL_BYTE);
    munmap(signal_stack, STACK_SIZE);
    spin_ms(40);
    call_leaf(10);
}

COUNTED void reused_stack_with_handler(void) {
    set_handler(SIGSEGV, run_on_signal_stack, SA_ONSTACK);
    reused_stack();
}

COUNTED void handler_set_first(void) {
    set_handler(SIGUSR1, run_on_signal_stack, SA_ONSTACK);
    install_stack();
    REPEAT(10) raise(SIGUSR1);
    check_stack_query(0);
}

COUNTED void nested_handlers(void) {
    install_stack();
    set_handler(SIGUSR1, run_on_signal_stack, SA_ONSTACK);
    set_handler(SIGUSR2, run_on_signal_stack, SA_ONSTACK);
    REPEAT(5) raise(SIGUSR2);
}

COUNTED void jump_from_handler(void) {
    install_stack();
    set_handler(SIGHUP, run_on_signal_stack, SA_ONSTACK);
    REPEAT(10) {
        if (sigsetjmp(jump_buffer, 1) == 0) raise(SIGHUP);
        check_stack_query(0);
    }
}

COUNTED void *run_handler_thread(void *unused) {
    check_stack_query(SS_DISABLE);
    handler_set_first();
    return unused;
}

COUNTED void handler_in_thread(void) { run_thread(run_handler_thread, NULL); KEEP(); }

COUNTED void use_large_frame(int number, siginfo_t *info, void *context) {
    volatile char buffer[MIB];
    for (long index = sizeof buffer - 1; index >= 0; index -= 512) buffer[index] = 1;
    check_stack_query(SS_DISABLE);
    spin_ms(40);
    call_leaf(10);
}

/* Without an alternate stack, SA_ONSTACK has no effect and the handler has the thread's stack. */
COUNTED void handler_without_stack(void) {
    set_handler(SIGUSR1, use_large_frame, SA_ONSTACK);
    raise(SIGUSR1);
}

static ucontext_t handler_context, coroutine_context;

COUNTED void run_coroutine(void) { spin_ms(8); leaf(); KEEP(); }

COUNTED void switch_to_coroutine(int number, siginfo_t *info, void *context) {
    volatile char canary = 42;
    stack_t current;
    CHECK(signal_stack <= &canary && &canary < signal_stack + STACK_SIZE);
    CHECK(sigaltstack(NULL, &current) == 0 && current.ss_flags == SS_DISABLE);
    getcontext(&coroutine_context);
    coroutine_context.uc_stack = (stack_t){.ss_sp = map_anonymous(STACK_SIZE), .ss_size = STACK_SIZE};
    coroutine_context.uc_link = &handler_context;
    makecontext(&coroutine_context, run_coroutine, 0);
    swapcontext(&handler_context, &coroutine_context);
    CHECK(canary == 42);
}

/* The kernel disables such a stack while a handler runs on it, and restores it afterwards. */
COUNTED void auto_disarm(void) {
    const int auto_disarm_flag = 1U << 31; /* SS_AUTODISARM, which glibc does not define. */
    signal_stack = map_anonymous(STACK_SIZE);
    CHECK(sigaltstack(&(stack_t){signal_stack, auto_disarm_flag, STACK_SIZE}, NULL) == 0);
    set_handler(SIGUSR1, switch_to_coroutine, SA_ONSTACK);
    REPEAT(10) { raise(SIGUSR1); check_stack_query(auto_disarm_flag); }
}

static UNHOOKED void ignore_signal(int number) {}

COUNTED void queries(void) {
    static const int numbers[] = {SIGBUS, SIGIO, SIGSEGV, SIGUSR1, SIGPROF};
    const int flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER, flag_mask = flags | SA_RESTART | SA_RESETHAND;
    check_stack_query(SS_DISABLE);
    CHECK(sigaltstack(&(stack_t){.ss_sp = &jump_buffer, .ss_size = 16}, NULL) == -1 && errno == ENOMEM);
    CHECK(sigaltstack(&(stack_t){.ss_flags = 12345}, NULL) == -1 && errno == EINVAL);
    install_stack();
    for (size_t index = 0; index < ARRAY_LENGTH(numbers); index++) {
        int number = numbers[index];
        struct sigaction action = {.sa_sigaction = run_on_signal_stack, .sa_flags = flags}, previous;
        sigaddset(&action.sa_mask, SIGTERM);
        CHECK(sigaction(number, &action, &previous) == 0 && previous.sa_handler == SIG_DFL);
        CHECK((previous.sa_flags & flag_mask) == 0 && !sigismember(&previous.sa_mask, SIGTERM));
        CHECK(sigaction(number, NULL, &previous) == 0 && previous.sa_sigaction == run_on_signal_stack);
        CHECK((previous.sa_flags & flag_mask) == flags);
        CHECK(sigismember(&previous.sa_mask, SIGTERM) && !sigismember(&previous.sa_mask, SIGINT));
        CHECK((void *)signal(number, ignore_signal) == (void *)run_on_signal_stack);
        CHECK(signal(number, SIG_IGN) == ignore_signal && signal(number, SIG_DFL) == SIG_IGN);
        CHECK(signal(number, SIG_DFL) == SIG_DFL);
    }
    CHECK(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL) == 0);
    signal_stack = NULL;
    check_stack_query(SS_DISABLE);
    spin_ms(40);
    call_leaf(10);
}

/* What `signal` compiles to under -std=c11. */
COUNTED void system_v_queries(void) {
    CHECK(sysv_signal(SIGBUS, ignore_signal) == SIG_DFL && sysv_signal(SIGBUS, SIG_DFL) == ignore_signal);
    CHECK(__sysv_signal(SIGIO, ignore_signal) == SIG_DFL);
    spin_ms(40);
    call_leaf(10);
}

MAIN(CASE(reused_stack); CASE(reused_stack_with_handler); CASE(handler_set_first); CASE(nested_handlers);
     CASE(jump_from_handler); CASE(handler_in_thread); CASE(handler_without_stack); CASE(queries);
     CASE(system_v_queries); CASE(auto_disarm))
