/* Profiler.h: the calls of the CodeWarrior Profiler, carried out by callmon.
 * Link with libcallmon, or define CALLMON_DISABLE. docs/codewarrior.md lists the differences. */
#ifndef CALLMON_PROFILER_H
#define CALLMON_PROFILER_H

#include "callmon.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A port that has the Mac's types already can define this. */
#ifndef CALLMON_HAS_MAC_TYPES
typedef short OSErr;
typedef short SInt16;
typedef unsigned char Str255[256];
typedef unsigned char *StringPtr;
#ifndef noErr
#define noErr 0
#endif
#endif

typedef enum { collectDetailed, collectSummary } ProfilerCollectionMethod;
typedef enum {
    ticksTimeBase,
    timeMgrTimeBase,
    microsecondsTimeBase,
    PPCTimeBase,
    bestTimeBase,
    win32TimeBase
} ProfilerTimeBase;
typedef unsigned long ProfilerThreadRef;

#ifndef CALLMON_DISABLE

/* Starts a fresh timed recording. The two sizes are hints, not limits. */
short ProfilerInit(short method, short timeBase, long numFunctions, long stackDepth);
void ProfilerTerm(void);
/* Off stops both the recording and the clock. */
void ProfilerSetStatus(short on);
short ProfilerGetStatus(void);
/* How many call paths there are so far, and how deep the deepest is. */
void ProfilerGetDataSizes(long *functionSize, long *stackSize);
/* Takes a C string or a length-prefixed name, and never overwrites a file. */
short ProfilerDump(const void *name);
short ProfilerDumpPascal(const unsigned char *name);
short ProfilerDumpC(const char *name);
void ProfilerClear(void);

/* For cooperative threads, which take turns on one real thread. */
short ProfilerCreateThread(long stackSize, long byteStackSize, ProfilerThreadRef *thread);
void ProfilerDeleteThread(ProfilerThreadRef thread);
ProfilerThreadRef ProfilerGetMainThreadRef(void);
void ProfilerSwitchToThread(ProfilerThreadRef thread);

/* Hooks for code that names its own functions. */
void __PROFILE_ENTRY(const char *name);
void __PROFILE_EXIT(void);

/* Where the compiler knows that a name is made of plain chars, nothing has to be guessed. */
#ifdef __cplusplus
}
inline __attribute__((always_inline, no_instrument_function)) short ProfilerDump(const char *name) {
    return name && (unsigned char)name[0] < ' ' ? ProfilerDump((const void *)name) : ProfilerDumpC(name);
}
inline __attribute__((always_inline, no_instrument_function)) short ProfilerDump(const unsigned char *name) {
    return ProfilerDump((const void *)name);
}
extern "C" {
#elif defined(__STDC_VERSION__) && __STDC_VERSION__ >= 201112L
static inline __attribute__((always_inline, no_instrument_function)) short callmon_dump_chars(const void *name) {
    return name && *(const unsigned char *)name < ' ' ? ProfilerDump(name) : ProfilerDumpC((const char *)name);
}
#define ProfilerDump(name) \
    _Generic((name), char *: callmon_dump_chars, const char *: callmon_dump_chars, default: ProfilerDump)(name)
#endif

#else

#define ProfilerInit(method, timeBase, functions, depth) \
    ((void)(method), (void)(timeBase), (void)(functions), (void)(depth), callmon_nothing())
#define ProfilerTerm() ((void)0)
#define ProfilerSetStatus(on) ((void)(on))
#define ProfilerGetStatus() callmon_nothing()
#define ProfilerGetDataSizes(functions, depth) ((void)(*(functions) = *(depth) = 0))
#define ProfilerDump(name) ((void)(name), callmon_nothing())
#define ProfilerDumpPascal ProfilerDump
#define ProfilerDumpC ProfilerDump
#define ProfilerClear() ((void)0)
#define ProfilerCreateThread(depth, bytes, thread) \
    ((void)(depth), (void)(bytes), *(thread) = 0, callmon_nothing())
#define ProfilerDeleteThread(thread) ((void)(thread))
#define ProfilerGetMainThreadRef() ((ProfilerThreadRef)callmon_nothing())
#define ProfilerSwitchToThread(thread) ((void)(thread))
#define __PROFILE_ENTRY(name) ((void)(name))
#define __PROFILE_EXIT() ((void)0)

#endif

#ifdef __cplusplus
}
#endif

#endif
