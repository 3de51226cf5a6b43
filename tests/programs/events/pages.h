/* Causes an exact number of page faults in the function that uses it. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define SEPARATE __attribute__((noinline))

#define TOUCH_FRESH_PAGES(count)                                                                   \
    do {                                                                                           \
        size_t bytes = (size_t)(count) * page;                                                     \
        char *start = mmap(0, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);  \
        if (start == MAP_FAILED) abort();                                                          \
        madvise(start, bytes, MADV_NOHUGEPAGE);                                                    \
        for (size_t at = 0; at < bytes; at += page) ((volatile char *)start)[at] = 1;              \
        munmap(start, bytes);                                                                      \
    } while (0)

static size_t page;

/* The first use of libc's code faults too. */
__attribute__((constructor, no_instrument_function)) static void warm_up(void) {
    page = (size_t)sysconf(_SC_PAGESIZE);
    TOUCH_FRESH_PAGES(1);
    usleep(1);
}
