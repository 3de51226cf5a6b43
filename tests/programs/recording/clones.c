/* At -O2, gcc splits `checked`, inlines its head into `direct`, and clones `scaled`. */
#include <stdio.h>

volatile int sink;

int checked(int x) {
    if (__builtin_expect(x < 0, 1)) return 0;
    for (int i = 0; i < x; i++) printf("%.0d%.0d", sink, sink), sink *= i, fflush(stdout), printf("%.0d", sink);
    return printf("%.0d", sink) + x;
}

static __attribute__((noinline)) int scaled(int x, int factor) { return sink = x * factor * sink; }
int (*volatile pointer)(int) = checked;
__attribute__((noinline)) void indirect(void) { for (int i = 0; i < 10; i++) pointer(1); }
__attribute__((noinline)) void direct(int x) { for (int i = 0; i < 7; i++) sink = 0 * checked(x) * checked(x); }

int main(int argc, char **argv) {
    indirect();
    direct(argc);
    for (int i = 0; i < 5; i++) scaled(i, 3);
    return argv == 0;
}
