/* The allocator and memcpy are the program's own, have hooks, and would deadlock if re-entered. */
#include "hazards.h"
#include <dlfcn.h>

static char heap[64 << 20] __attribute__((aligned(64)));
static size_t used;
static volatile int lock;

COUNTED void locked_part(size_t size) { used += (size + 63) / 32 * 32; }
COUNTED void *malloc(size_t size) {
    while (__sync_lock_test_and_set(&lock, 1)) {}
    size_t *block = (size_t *)(heap + used + 32);
    locked_part(size);
    __sync_lock_release(&lock);
    block[-1] = size;
    return block;
}
COUNTED void free(void *block) { (void)block; KEEP(); }
COUNTED void *calloc(size_t count, size_t size) { void *block = malloc(count * size); KEEP(); return block; }
COUNTED void *memcpy(void *to, const void *from, size_t size) {
    while (size--) ((volatile char *)to)[size] = ((const char *)from)[size];
    return to;
}
COUNTED void *realloc(void *old, size_t size) {
    void *block = malloc(size);
    size_t had = old ? ((size_t *)old)[-1] : 0;
    return memcpy(block, old, had < size ? had : size);
}

EMPTY(marker)
__attribute__((constructor)) COUNTED void before_main(void) { free(malloc(10)); }
static volatile int stop;
COUNTED void *older_thread(void *unused) { while (!stop) { free(NULL); usleep(50); } marker(); return unused; }

COUNTED void allocates(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, older_thread, NULL);
    for (int library = 0; library < 20; library++) {
        char name[40];
        snprintf(name, sizeof name, "./copy%d.so", library);
        int (*touch)(void) = (int (*)(void))dlsym(dlopen(name, RTLD_NOW), "touch_locals");
        CHECK(touch && touch() == 1);
    }
    stop = 1;
    pthread_join(thread, NULL);
    pid_t pid = fork();
    if (pid == 0) { free(malloc(1)); marker(); _exit(0); }
    wait_for(pid);
}

MAIN(CASE(allocates))
