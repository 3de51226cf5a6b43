#include "../hazards/hazards.h"
#include <UProfiler.h>

static void draw() { __PROFILE_ENTRY("Draw"); __PROFILE_EXIT(); }

int main() {
    long functions, depth;
    ProfilerThreadRef other;
    CHECK(ProfilerGetStatus() == 0);
    CHECK(ProfilerInit(collectDetailed, bestTimeBase, 1, 1) == noErr && ProfilerInit(collectSummary, ticksTimeBase, 1, 1) != noErr);
    draw();
    ProfilerClear();
    CHECK(ProfilerCreateThread(10, 640, &other) == noErr);
    __PROFILE_ENTRY("Main");
    ProfilerSwitchToThread(other);
    __PROFILE_ENTRY("Other");
    ProfilerSwitchToThread(ProfilerGetMainThreadRef());
    draw();
    ProfilerSwitchToThread(other);
    draw();
    draw();
    __PROFILE_EXIT();
    ProfilerSwitchToThread(ProfilerGetMainThreadRef());
    ProfilerDeleteThread(other);
    ProfilerSetStatus(0);
    CHECK(ProfilerGetStatus() == 0);
    draw();
    ProfilerSetStatus(1);
    __PROFILE_EXIT();
    ProfilerGetDataSizes(&functions, &depth);
    CHECK(ProfilerGetStatus() == 1 && functions >= 4 && depth == 2);
    CHECK(ProfilerDump("plain") == noErr && ProfilerDump((const unsigned char *)"\006pascal and more") == noErr);
    ProfilerTerm();
    StProfileSection section((const unsigned char *)"\007section", 100, 10);
    draw();
}
