// UProfiler.h: PowerPlant's guard for the CodeWarrior Profiler, carried out by callmon.
#ifndef CALLMON_UPROFILER_H
#define CALLMON_UPROFILER_H

#include "Profiler.h"

#define CALLMON_GUARD_INLINE inline __attribute__((always_inline, no_instrument_function))

// Profiles its scope in detail with the best clock, and dumps the result under its name.
// Inside another section it does nothing.
class StProfileSection {
public:
    CALLMON_GUARD_INLINE StProfileSection(const char *name, long numFunctions, long stackDepth) {
        start(name, numFunctions, stackDepth);
    }

    CALLMON_GUARD_INLINE StProfileSection(const unsigned char *name, long numFunctions, long stackDepth) {
        start(reinterpret_cast<const char *>(name), numFunctions, stackDepth);
        isPlainChars_ = false;
    }

    CALLMON_GUARD_INLINE ~StProfileSection() {
        if (!isOpen_) return;
        ProfilerSetStatus(0);
        if (isPlainChars_) ProfilerDump(name_);
        else ProfilerDump(reinterpret_cast<const unsigned char *>(name_));
        ProfilerTerm();
    }

private:
    StProfileSection(const StProfileSection &);
    StProfileSection &operator=(const StProfileSection &);

    // A name that starts with a control character is length-prefixed, and need not end in a zero.
    CALLMON_GUARD_INLINE void start(const char *name, long numFunctions, long stackDepth) {
        unsigned first = static_cast<unsigned char>(name[0]), length = 0;
        unsigned most = first < ' ' ? first + 1 : sizeof name_ - 1;
        for (; length < most && name[length]; ++length) name_[length] = name[length];
        name_[length] = 0;
        isPlainChars_ = true;
        isOpen_ = ProfilerInit(collectDetailed, bestTimeBase, numFunctions, stackDepth) == 0;
    }

    char name_[4097];
    bool isPlainChars_, isOpen_;
};

#endif
