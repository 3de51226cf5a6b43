/* Built several times, with NAME defined. The copies have the same layout. */
#include "hazards.h"
#include <dlfcn.h>

static __thread int locals[100];
COUNTED int touch_locals(void) { return ++locals[50]; }
COUNTED static void NAME(void) { KEEP(); }
COUNTED void run(long times) { REPEAT(times) NAME(); }
COUNTED void *open_sibling(void) { void *sibling = dlopen("libsibling.so", RTLD_NOW); KEEP(); return sibling; }
