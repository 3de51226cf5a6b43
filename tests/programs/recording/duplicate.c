/* Included by several files, with different values of ENTRY and COUNT. */
static volatile int counter;

static __attribute__((noipa)) void helper(void) { counter += COUNT; }

void ENTRY(void) {
    for (int i = 0; i < COUNT; i++) helper();
}
