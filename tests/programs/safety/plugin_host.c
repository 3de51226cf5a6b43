/* Loads ./plugin.so in one of several ways, and prints the result of its `run_plugin`. */
#include "../hazards/hazards.h"
#include <dlfcn.h>

COUNTED void call_plugin(void *handle) {
    CHECK(handle != NULL);
    printf("%ld\n", ((long (*)(void))dlsym(handle, "run_plugin"))());
    KEEP();
}

COUNTED void lazy(void) { call_plugin(dlopen("./plugin.so", RTLD_LAZY)); }
COUNTED void deep_bind(void) { call_plugin(dlopen("./plugin.so", RTLD_NOW | RTLD_DEEPBIND)); }
COUNTED void lazy_deep_bind(void) { call_plugin(dlopen("./plugin.so", RTLD_LAZY | RTLD_DEEPBIND)); }
COUNTED void new_namespace(void) { call_plugin(dlmopen(LM_ID_NEWLM, "./plugin.so", RTLD_NOW)); }

COUNTED void reloaded(void) {
    REPEAT(2) {
        void *handle = dlopen("./plugin.so", RTLD_LAZY);
        call_plugin(handle);
        dlclose(handle);
    }
}

COUNTED void deleted(void) {
    void *handle = dlopen("./plugin.so", RTLD_NOW);
    CHECK(unlink("plugin.so") == 0);
    call_plugin(handle);
}

/* As a package upgrade does. */
COUNTED void replaced(void) {
    void *handle = dlopen("./plugin.so", RTLD_NOW);
    CHECK(rename("replacement", "plugin.so") == 0);
    call_plugin(handle);
}

MAIN(CASE(lazy); CASE(deep_bind); CASE(lazy_deep_bind); CASE(new_namespace); CASE(reloaded); CASE(deleted);
     CASE(replaced))
