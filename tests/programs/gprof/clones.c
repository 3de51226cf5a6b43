/* Functions under the names that compilers give to clones and to Rust's generics. Each follows
   `bystander`, which GNU gprof charges with all their calls and time. */
static volatile unsigned long sink;

void bystander(void) { sink++; }

static void scale(void) __asm__("scale.isra.0");
static void scale(void) {
    for (int i = 0; i < 1000; i++)
        sink += i;
}

static void drop(void) __asm__("_ZN4core3ptr16drop$LT$Demo$GT$17h0123456789abcdefE");
static void drop(void) { sink--; }

static void rare(void) { sink++; }

static void main_cold(void) __asm__("main.cold");
__attribute__((no_instrument_function)) static void main_cold(void) {
    for (int i = 0; i < 3; i++)
        rare();
}

int main(void) {
    bystander();
    for (int i = 0; i < 7; i++)
        scale();
    for (int i = 0; i < 5; i++)
        drop();
    main_cold();
    return 0;
}
