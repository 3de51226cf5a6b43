/* A program without a C library, for any target. Its last function is also its last symbol. */
volatile unsigned port;

void read_sensor(void) { port++; }
void filter(void) { port *= 3; }

void _start(void) {
    for (;;) {
        read_sensor();
        filter();
    }
}

void transmit(void) { port ^= 5; }
