/* Exits with how many SIGRTMIN arrived before SIGRTMIN+1. With an argument, it leaves its group. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGRTMIN);
    sigaddset(&signals, SIGRTMIN + 1);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    if (argc > 1) setpgid(0, 0);
    alarm(60);
    puts("ready");
    fflush(stdout);
    int signal_count = 0, number;
    while ((number = sigwaitinfo(&signals, NULL)) != SIGRTMIN + 1) signal_count += number == SIGRTMIN;
    return signal_count;
}
