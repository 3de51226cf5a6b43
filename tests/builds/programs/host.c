/* Loads each library that is named, calls its `work`, and unloads it. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        void *library = dlopen(argv[i], RTLD_LAZY);
        if (!library) return fprintf(stderr, "%s\n", dlerror());
        ((void (*)(void))dlsym(library, "work"))();
        dlclose(library);
    }
    return 0;
}
