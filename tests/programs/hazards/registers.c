#include "hazards.h"
#include <complex.h>
#include <fenv.h>
#include <stdarg.h>

COUNTED double eight(double a, double b, double c, double d, double e, double f, double g, double h) {
    KEEP();
    return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h;
}
COUNTED long double extended(long double x) { KEEP(); return x * 3; }
COUNTED double complex turned(double complex z) { KEEP(); return z + 1; }
COUNTED long double complex both(long double complex z) { KEEP(); return z + 1; }
typedef struct { long low, high; } Pair;
COUNTED Pair pair(long x) { KEEP(); return (Pair){x, ~x}; }
COUNTED double varied(int count, ...) {
    va_list list;
    double sum = 0;
    va_start(list, count);
    while (count--) sum += va_arg(list, double);
    va_end(list);
    return sum;
}
/* Each new thread takes the slow paths again, at entry and at exit. */
UNHOOKED void *floats_thread(void *unused) {
    REPEAT(1000) {
        CHECK(eight(1, 2, 3, 4, 5, 6, 7, 8) == 204 && extended(1.5L) == 4.5L && turned(2 + 3 * I) == 3 + 3 * I);
        CHECK(both(2 + 3 * I) == 3 + 3 * I && pair(5).high == ~5L && varied(3, 1.0, 2.0, 4.0) == 7);
    }
    CHECK(!fetestexcept(FE_ALL_EXCEPT));
    return unused;
}
UNHOOKED void floats(void) { feclearexcept(FE_ALL_EXCEPT); REPEAT(4) run_thread(floats_thread, NULL); }

#define VECTOR_CASE(name, lanes, feature) \
    typedef double name##_t __attribute__((vector_size(lanes * 8))); \
    feature COUNTED name##_t name(name##_t a, name##_t b, name##_t c, name##_t d, name##_t e, name##_t f, name##_t g, name##_t h) { \
        return a + b + c + d + e + f + g + h; \
    } \
    feature UNHOOKED void *name##_thread(void *unused) { \
        name##_t v; \
        for (int lane = 0; lane < lanes; lane++) v[lane] = lane + 1; \
        name##_t sum = name(v, v * 2, v * 3, v * 4, v * 5, v * 6, v * 7, v * 8); \
        for (int lane = 0; lane < lanes; lane++) CHECK(sum[lane] == 36 * (lane + 1)); \
        return unused; \
    }
VECTOR_CASE(narrow, 2, )
#ifdef __x86_64__
VECTOR_CASE(wide, 4, __attribute__((target("avx"))))
VECTOR_CASE(widest, 8, __attribute__((target("avx512f"))))
#endif
UNHOOKED void vectors(void) {
    run_thread(narrow_thread, NULL);
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx")) run_thread(wide_thread, NULL), expect_calls("wide", 1);
    if (__builtin_cpu_supports("avx512f")) run_thread(widest_thread, NULL), expect_calls("widest", 1);
#endif
}

COUNTED long six(long a, long b, long c, long d, long e, long f) { return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f; }
long (*volatile target)(long, long, long, long, long, long) = six;
COUNTED long forward(long a, long b, long c, long d, long e, long f) { return target(f, e, d, c, b, a); }
#ifdef __x86_64__
/* With al and the static chain taken too, only r11 is left for the target. */
long (*volatile varied_target)(long, long, long, long, long, long, ...) = (void *)six;
COUNTED long forward_chained(long a, long b, long c, long d, long e, long f) {
    return __builtin_call_with_static_chain(varied_target(f, e, d, c, b, a), (void *)&target);
}
#endif
COUNTED void tail_call(void) {
    REPEAT(100) CHECK(forward(1, 2, 3, 4, 5, 6) == 56);
#ifdef __x86_64__
    REPEAT(100) CHECK(forward_chained(1, 2, 3, 4, 5, 6) == 56);
    expect_calls("forward_chained", 100);
#endif
}

#define FRAME(size) COUNTED int frame##size(int x) { volatile char room[size]; room[0] = x; return room[0]; }
FRAME(1) FRAME(9) FRAME(17) FRAME(25) FRAME(200)
COUNTED int realigned(int size, long a, long b, long c, long d, long e, long on_stack) {
    volatile char aligned[64] __attribute__((aligned(64))), varying[size];
    aligned[0] = varying[0] = frame1(a + b + c + d + e);
    return aligned[0] + on_stack;
}
COUNTED void alignment(void) {
    CHECK(frame1(1) + frame9(1) + frame17(1) + frame25(1) + frame200(1) == 5);
    REPEAT(3) CHECK(realigned(10, 1, 2, 3, 4, 5, 100) == 115);
}

EMPTY(marker)
UNHOOKED void *errno_thread(void *unused) {
    errno = 12345;
    marker();
    CHECK(errno == 12345);
    BURN_MS(15);
    CHECK(errno == 12345);
    return unused;
}
UNHOOKED void keeps_errno(void) { CHECK(errno == 0); run_thread(errno_thread, NULL); }

#ifdef __clang__
UNHOOKED void nested(void) {}
#else
COUNTED void nested(void) {
    volatile int local = 40;
    COUNTED int inner(int x) { return local + x; }
    REPEAT(1000) CHECK(inner(2) == 42);
}
#endif

MAIN(CASE(floats); CASE(vectors); CASE(tail_call); CASE(alignment); CASE(keeps_errno); CASE(nested))
