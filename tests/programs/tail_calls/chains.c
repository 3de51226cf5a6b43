/* Tail calls in chains, through pointers, from a cold part and into a library. */
#define FUNCTION __attribute__((noinline, noipa))

void library_entry(long count);
static volatile long counter;

FUNCTION void leaf(long count) {
    for (long i = 0; i < count; i++) counter++;
}
FUNCTION void middle(long count) { leaf(count + 1); }
FUNCTION void outer(long count) { middle(count + 1); }

FUNCTION void first_handler(long count) { counter += count; }
FUNCTION void second_handler(long count) { counter -= count; }
void (*volatile handlers[])(long) = {first_handler, second_handler};
FUNCTION void dispatch(long index) { handlers[index & 1](index); }

FUNCTION void method_body(long count) { counter ^= count; }
FUNCTION void method(long count) { method_body(count + 1); }
void (*volatile method_pointer)(long) = method;

FUNCTION __attribute__((cold)) void report_error(long count) { counter |= count; }
FUNCTION void validate(long count) {
    if (count == 3) report_error(count);
    else counter++;
}

FUNCTION void call_library(long count) { library_entry(count + 1); }

int main(void) {
    for (volatile long i = 0; i < 7; i++) {
        outer(4000000);
        dispatch(i);
        method_pointer(i);
        validate(i);
        call_library(i);
    }
    return 0;
}
