// callmon.hpp: guards for the callmon profiler. Needs C++11, and libcallmon unless
// CALLMON_DISABLE is defined.
#ifndef CALLMON_HPP
#define CALLMON_HPP

#include "callmon.h"

#include <stdio.h>
#include <string>

// The guards must not show up as calls, or own the regions that they begin.
#define CALLMON_INLINE inline __attribute__((always_inline, no_instrument_function))

namespace callmon {

// Opens a section, and dumps and ends it when it goes out of scope, also by an exception.
// If a section is open already, it does nothing, and `error()` says so.
class Session {
public:
    CALLMON_INLINE explicit Session(const char *dump_name, const callmon_options &options = callmon_options())
        : error_(CALLMON_OK) {
        name_[0] = 0;
#ifndef CALLMON_DISABLE
        snprintf(name_, sizeof name_, "%s", dump_name ? dump_name : "");
#endif
        (void)dump_name;
        error_ = callmon_init(&options);
    }

    CALLMON_INLINE explicit Session(const std::string &dump_name, const callmon_options &options = callmon_options())
        : Session(dump_name.c_str(), options) {}

    CALLMON_INLINE ~Session() {
        if (error_ != CALLMON_OK) return;
        int error = name_[0] ? callmon_dump(name_) : int(CALLMON_OK);
        if (error != CALLMON_OK) fprintf(stderr, "callmon: %s: %s\n", name_, callmon_error_message(error));
        callmon_term();
    }

    Session(const Session &) = delete;
    Session &operator=(const Session &) = delete;

    // What callmon_init returned.
    CALLMON_INLINE int error() const { return error_; }
    CALLMON_INLINE explicit operator bool() const { return error_ == CALLMON_OK; }

private:
    int error_;
    char name_[4097];
};

// Options for a timed section.
CALLMON_INLINE callmon_options timed(uint32_t timebase = CALLMON_TIMEBASE_BEST) {
    callmon_options options = callmon_options();
    options.mode = CALLMON_MODE_TIMED;
    options.timebase = timebase;
    return options;
}

// Names the rest of its scope.
class Region {
public:
    CALLMON_INLINE explicit Region(const char *name) { callmon_region_begin(name); }
    CALLMON_INLINE ~Region() { callmon_region_end(); }

    Region(const Region &) = delete;
    Region &operator=(const Region &) = delete;
};

}  // namespace callmon

#define CALLMON_JOIN_(a, b) a##b
#define CALLMON_JOIN(a, b) CALLMON_JOIN_(a, b)
#define CALLMON_REGION(name) ::callmon::Region CALLMON_JOIN(callmon_region_, __LINE__)(name)

#endif
