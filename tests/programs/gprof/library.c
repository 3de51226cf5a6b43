/* Built with -DLIBRARY it is a shared library, and otherwise a program that calls it. */
#ifdef LIBRARY
static volatile unsigned sink;

void inner(void) { sink++; }

static void unexported(void) {
    for (int i = 0; i < 2; i++)
        inner();
}

void outer(void) {
    unexported();
    for (int i = 0; i < 2; i++)
        inner();
}
#else
void outer(void);

int main(void) {
    for (int i = 0; i < 25; i++)
        outer();
    return 0;
}
#endif
