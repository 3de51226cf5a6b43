/* A library with a known call count and a stack of known depth. */
#include "../hazards/hazards.h"

EMPTY(plugin_leaf)
COUNTED void spin_in_plugin(void) { BURN_MS(60); }

COUNTED long run_plugin(void) {
    REPEAT(100) plugin_leaf();
    spin_in_plugin();
    return 1;
}
