/* Writes past a heap block, for the memory checkers to find. */
#include <stdlib.h>

__attribute__((noinline)) void store_byte(volatile char *address) { *address = 1; }

int main(int argc, char **argv) {
    store_byte((char *)malloc(8) + 7 + argc);
    return 0;
}
