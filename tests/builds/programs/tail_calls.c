/* Ten million mutual tail calls, which overflow the stack unless they are jumps. */
__attribute__((noinline)) int is_odd(long number);
__attribute__((noinline)) int is_even(long number) { return number ? is_odd(number - 1) : 1; }
__attribute__((noinline)) int is_odd(long number) { return number ? is_even(number - 1) : 0; }

int main(int argc, char **argv) { return !is_even(10000000L * argc); }
