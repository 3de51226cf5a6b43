// Two callers reach one function without a hook, with 9 parts and 1 part of its time.
static volatile unsigned long counter;

__attribute__((noipa, no_instrument_function)) void spin(long count) {
    while (count--) counter += counter % 7 + 1;
}

__attribute__((noipa)) void call_heavy(void) { spin(45000000); }
__attribute__((noipa)) void call_light(void) { spin(5000000); }

int main(void) {
    call_heavy();
    call_light();
    return 0;
}
