/* Each of 1,500 callers calls each of `argv[1]` callees once. */
#include <stdlib.h>

#define TEN(f, n) f(n##0) f(n##1) f(n##2) f(n##3) f(n##4) f(n##5) f(n##6) f(n##7) f(n##8) f(n##9)
#define HUNDRED(f, n) TEN(f, n##0) TEN(f, n##1) TEN(f, n##2) TEN(f, n##3) TEN(f, n##4) \
                      TEN(f, n##5) TEN(f, n##6) TEN(f, n##7) TEN(f, n##8) TEN(f, n##9)
#define FIVE(f, n) HUNDRED(f, n##0) HUNDRED(f, n##1) HUNDRED(f, n##2) HUNDRED(f, n##3) HUNDRED(f, n##4)
#define ALL(f) FIVE(f, 1) FIVE(f, 2) FIVE(f, 3)

#define CALLEE(n) void callee##n(void) {}
#define CALLER(n) void caller##n(int count) { for (int i = 0; i < count; i++) callees[i](); }
#define LISTED(n) callee##n,
#define CALLED(n) caller##n(count);

ALL(CALLEE)
void (*callees[])(void) = {ALL(LISTED)};
ALL(CALLER)

int main(int argc, char **argv) {
    int count = argc > 1 ? atoi(argv[1]) : 1500;
    ALL(CALLED)
}
