/* Uses 0.3 s of CPU time with every signal blocked, out of sight of any interposer. */
#include <signal.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int main(void) {
    uint64_t mask = UINT64_MAX;
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, &mask, NULL, sizeof mask);
    while (clock() < CLOCKS_PER_SEC * 3 / 10) {}
    return 0;
}
