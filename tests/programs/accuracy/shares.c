/* Each case prints a JSON object with the CPU seconds of some functions, by the thread's own clock. */
#include "../safety/workload.h"
#include <aio.h>
#include <netdb.h>
#include <sched.h>

#define MEASURE(seconds, call) do { \
    double start = seconds_of(CLOCK_THREAD_CPUTIME_ID); \
    call; \
    seconds += seconds_of(CLOCK_THREAD_CPUTIME_ID) - start; \
} while (0)
/* A chain of dependent multiplications, whose speed does not depend on its surroundings. */
#define COMPUTE(count) for (unsigned long step = 0, value = 1; step < (count); step++) { \
    value = value * value + 1; \
    __asm__ volatile("" : "+r"(value)); \
}

static double first_seconds, second_seconds;

COUNTED void first(long count) { COMPUTE(count) }
COUNTED void second(long count) { COMPUTE(count) }

COUNTED void handle_timer(int number, siginfo_t *info, void *context) { second(1); KEEP(); }

/* The handler's signal is delivered together with the sample signal at every tick. */
COUNTED void signal_handler(void) {
    set_handler(SIGVTALRM, handle_timer, SA_RESTART);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    FOR_CPU_MS(300) MEASURE(first_seconds, first(1000000));
}

COUNTED void recurse(int depth) {
    if (depth > 0) recurse(depth - 1); else MEASURE(second_seconds, second(10000000));
    KEEP();
}

/* The clock includes the cost of sampling, so equal work is the reference. */
COUNTED void deep_unwinding(void) {
    FOR_CPU_MS(600) { MEASURE(first_seconds, first(10000000)); recurse(800); }
    second_seconds = first_seconds;
}

COUNTED void compute_and_call(void) { REPEAT(20000) { COMPUTE(40) leaf(); } }

COUNTED void empty_function(void) { FOR_CPU_MS(400) compute_and_call(); }

COUNTED void short_bursts(void) {
    REPEAT(1500) { MEASURE(first_seconds, first(100000)); usleep(50); }
    MEASURE(second_seconds, second(150000000));
}

COUNTED void run_workload(void) {
    FOR_CPU_MS(200) { MEASURE(first_seconds, first(3000000)); MEASURE(second_seconds, second(1000000)); }
}

static UNHOOKED void ignore_notification(union sigval value) {}

COUNTED void timer_thread(void) {
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD, .sigev_notify_function = ignore_notification};
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    run_workload();
}

COUNTED void aio_thread(void) {
    static char byte;
    static struct aiocb request = {.aio_buf = &byte, .aio_nbytes = 1};
    request.aio_fildes = open("/dev/zero", O_RDONLY);
    CHECK(aio_read(&request) == 0);
    run_workload();
}

/* The address is numeric, so nothing is looked up. */
COUNTED void resolver_thread(void) {
    static struct addrinfo hints = {.ai_flags = AI_NUMERICHOST};
    static struct gaicb request = {.ar_name = "127.0.0.1", .ar_request = &hints}, *requests[] = {&request};
    CHECK(getaddrinfo_a(GAI_WAIT, requests, 1, NULL) == 0);
    run_workload();
}

COUNTED void user_and_system(void) {
    static char buffer[MIB];
    struct rusage usage;
    int descriptor = open("/dev/zero", O_RDONLY);
    FOR_CPU_MS(300) CHECK(read(descriptor, buffer, sizeof buffer) > 0);
    FOR_CPU_MS(100) first(1000000);
    getrusage(RUSAGE_SELF, &usage);
    printf("{\"user_seconds\": %f, \"system_seconds\": %f}\n", usage.ru_utime.tv_sec + usage.ru_utime.tv_usec * 1e-6,
           usage.ru_stime.tv_sec + usage.ru_stime.tv_usec * 1e-6);
    exit(0);
}

/* Nearly all the time of `call_leaf` is in hooks, so that is where it is preempted. */
COUNTED void shared_core(void) {
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(sched_getcpu(), &cpus);
    CHECK(sched_setaffinity(0, sizeof cpus, &cpus) == 0);
    pid_t parent = getpid(), competitor = fork();
    if (competitor == 0) { while (getppid() == parent) {} _exit(0); }
    REPEAT(40) { first(4000000); call_leaf(100000); }
    kill(competitor, SIGKILL);
    waitpid(competitor, NULL, 0);
}

int main(int argc, char **argv) {
    CASE(signal_handler); CASE(deep_unwinding); CASE(empty_function); CASE(short_bursts); CASE(timer_thread);
    CASE(aio_thread); CASE(resolver_thread); CASE(user_and_system); CASE(shared_core);
    printf("{\"first\": %f, \"second\": %f}\n", first_seconds, second_seconds);
    return 0;
}
