/* Forks, and gives every descriptor's number to a pipe whose bytes must all still be there. */
#include "pages.h"
#include <fcntl.h>
#include <sys/wait.h>

enum { LAST = 900, BYTES = 240 };

SEPARATE void in_child(void) { TOUCH_FRESH_PAGES(300); }
SEPARATE void afterwards(void) { TOUCH_FRESH_PAGES(400); }

int main(void) {
    int ends[2], status;
    char bytes[BYTES] = {0};
    if (pipe(ends) != 0 || write(ends[1], bytes, BYTES) != BYTES) return 1;
    for (int number = 3; number <= LAST; number++)
        if (number != ends[0] && number != ends[1]) dup2(ends[0], number);
    afterwards();
    pid_t child = fork();
    if (child == 0) in_child();
    for (int number = 3; number <= LAST; number++)
        if (fcntl(number, F_GETFD) < 0) return 2;
    if (child == 0) return 0;
    if (wait(&status) != child || status != 0) return 3;
    return read(ends[0], bytes, BYTES) == BYTES ? 0 : 4;
}
