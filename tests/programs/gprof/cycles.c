/* Two cycles, self-recursion, static functions and a function that is never called. */
#include <stdio.h>

static volatile unsigned long sink;

void spin(unsigned rounds) {
    for (unsigned i = 0; i < rounds; i++)
        sink += i;
}

static void leaf(void) { spin(40000); }

int odd(int n);

int even(int n) {
    leaf();
    return n == 0 ? 1 : odd(n - 1);
}

int odd(int n) {
    for (int i = 0; i < 50000; i++)
        sink ^= i;
    return n == 0 ? 0 : even(n - 1);
}

static int factor(int depth);
static int term(int depth) { return factor(depth) + factor(depth); }
static int expression(int depth) { return depth ? term(depth - 1) : even(4); }
static int factor(int depth) { return expression(depth); }

int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

void unused(void) { leaf(); }

int main(void) {
    int sum = expression(6) + odd(301);
    spin(3000000);
    printf("%d\n", sum + fibonacci(24));
    return 0;
}
