/* Usage: zstd SCALE. Compresses generated text on two worker threads, and expands it again. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "zstd.h"

enum { SIZE = 16 << 20, WORDS = 4096 };

static unsigned random_below(unsigned limit) {
    static unsigned seed = 42;
    seed = seed * 1103515245 + 12345;
    return (seed >> 8) % limit;
}

static void write_text(char *text, size_t size) {
    static char words[WORDS][12];
    for (int i = 0; i < WORDS; i++)
        for (int j = 2 + random_below(9); j >= 0; j--) words[i][j] = 'a' + random_below(26);
    for (char *end = text; end < text + size - 16; *end++ = ' ')
        end = stpcpy(end, words[random_below(1 + random_below(WORDS))]);
}

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    double scale = atof(argv[1]);
    size_t size = scale < 1 ? SIZE * scale : SIZE, room = ZSTD_compressBound(size);
    char *text = calloc(size, 1), *packed = malloc(room), *unpacked = malloc(size);
    write_text(text, size);

    ZSTD_CCtx *context = ZSTD_createCCtx();
    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, 9);
    ZSTD_CCtx_setParameter(context, ZSTD_c_nbWorkers, 2);
    ZSTD_CCtx_setParameter(context, ZSTD_c_jobSize, 2 << 20);
    for (int round = 0; round < scale; round++) {
        size_t length = ZSTD_compress2(context, packed, room, text, size);
        if (ZSTD_isError(length) || ZSTD_decompress(unpacked, size, packed, length) != size) return 1;
        printf("%zu\n", length);
    }
    return memcmp(text, unpacked, size) != 0;
}
