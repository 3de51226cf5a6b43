/* Indirect tail calls whose arguments leave only r10 and r11 for the target, across the exit hook. */

typedef long Variadic(long, long, long, long, long, long, ...);

static long add_arguments(long a, long b, long c, long d, long e, long f, ...) {
    return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f;
}

Variadic *targets[] = {add_arguments, add_arguments};

__attribute__((noipa)) long dispatch(long a, long b, long c, long d, long e, long f) {
    return targets[a & 1](b, c, d, e, f, a, 0.5);
}

/* The static chain takes r10, which forces the target into r11. */
__attribute__((noipa)) long dispatch_with_chain(long a, long b, long c, long d, long e, long f) {
    return __builtin_call_with_static_chain(targets[a & 1](b, c, d, e, f, a, 0.5), (void *)targets);
}

long run_plugin(void) {
    long sum = 0;
    for (long index = 0; index < 100; index++)
        sum += dispatch_with_chain(index, 1, 2, 3, 4, 5) + dispatch(index, 5, 4, 3, 2, 1);
    return sum;
}
