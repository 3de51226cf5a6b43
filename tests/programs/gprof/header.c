/* The first function compiled is a static one from a header. */
#line 1 "inline.h"
static int twice(int n) { return 2 * n; }
#line 5 "header.c"
int main(void) { return twice(0); }
