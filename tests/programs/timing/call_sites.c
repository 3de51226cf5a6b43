/* The first argument selects a pattern of calls. */
#include "../hazards/hazards.h"

EMPTY(leaf)
COUNTED void two_sites(void) {
    REPEAT(3) leaf();
    REPEAT(5) leaf();
    KEEP();
}

COUNTED void branch(int depth) { if (depth) { branch(depth - 1); branch(depth - 1); } KEEP(); }
COUNTED void binary_recursion(void) { branch(16); KEEP(); }

COUNTED void pong(long count);
COUNTED void ping(long count) { if (count) pong(count - 1); }
COUNTED void pong(long count) { if (count) ping(count - 1); }
COUNTED void tail_chain(void) { ping(1999999); KEEP(); }

COUNTED void handle(int index) { if (index == 0) usleep(300000); KEEP(); }
COUNTED void dispatch(int index) { handle(index); KEEP(); }
COUNTED void early_stall(void) { for (int index = 0; index < 2000; index++) dispatch(index); KEEP(); }

MAIN(CASE(two_sites); CASE(binary_recursion); CASE(tail_chain); CASE(early_stall))
