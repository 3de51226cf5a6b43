/* A deterministic call graph with recursion, indirect calls, longjmp and 1,024 call sites. */
#include "../safety/workload.h"

static jmp_buf jump_buffer;

COUNTED int fibonacci(int index) { volatile int sum = index < 2 ? index : fibonacci(index - 1) + fibonacci(index - 2); return sum; }
COUNTED void recurse_odd(int depth);
COUNTED void recurse_even(int depth) { if (depth > 0) recurse_odd(depth - 1); else leaf(); KEEP(); }
COUNTED void recurse_odd(int depth) { recurse_even(depth - 1); KEEP(); }
COUNTED void jump_out(int depth) { if (depth > 0) jump_out(depth - 1); else longjmp(jump_buffer, 1); KEEP(); }
COUNTED void catch_jump(void) { if (setjmp(jump_buffer) == 0) jump_out(3); leaf(); KEEP(); }
COUNTED void call_twice(void) { leaf(); leaf(); KEEP(); }

COUNTED void run_all(void) {
    static void (*const volatile targets[])(void) = {leaf, call_twice, catch_jump, call_from_many_sites};
    unsigned seed = 1;
    REPEAT(400) {
        seed = seed * 1103515245 + 12345;
        targets[seed >> 16 & 3]();
    }
    fibonacci(15);
    REPEAT(3) recurse_even(40);
    call_leaf(5000);
    KEEP();
}

MAIN(CASE(run_all))
