#include "../hazards/hazards.h"

namespace shapes {
EMPTY(outside)
struct Box {
    __attribute__((always_inline)) static void leaf() { BURN_MS(10); outside(); }
    __attribute__((always_inline)) static void middle() { leaf(); leaf(); }
};
COUNTED void host() { Box::middle(); KEEP(); }
}

int main() { REPEAT(3) shapes::host(); }
