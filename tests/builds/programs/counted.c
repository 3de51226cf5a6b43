/* `work` makes 1000 calls of `outer`, each of which ends in a call of `inner`. */
static volatile int sink;

__attribute__((noinline)) void inner(int value) { sink += value; }
__attribute__((noinline)) void outer(int value) { inner(value * 3); }

void work(void) {
    for (int i = 0; i < 1000; i++) outer(i);
}
