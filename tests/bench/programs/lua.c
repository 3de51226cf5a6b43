/* Usage: lua SCRIPT SCALE. The script gets SCALE as its argument. */
#include <stdio.h>
#include <stdlib.h>

#include "lauxlib.h"
#include "lualib.h"

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    lua_State *state = luaL_newstate();
    luaL_openlibs(state);
    int failed = luaL_loadfile(state, argv[1]);
    if (!failed) {
        lua_pushnumber(state, atof(argv[2]));
        failed = lua_pcall(state, 1, 0, 0);
    }
    if (failed) fprintf(stderr, "%s\n", lua_tostring(state, -1));
    lua_close(state);
    return failed;
}
