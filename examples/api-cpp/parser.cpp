// Profiles one scope, and keeps the profile when an exception leaves it.
//
//   CALLMON_MODE=timed callmon c++ -O2 parser.cpp -o parser
//   ./parser && callmon tree parser.profile
#include <callmon.hpp>
#include <stdexcept>

CALLMON_MANUAL_START;

__attribute__((noinline)) int digit(char letter) {
    if (letter < '0' || letter > '9') throw std::invalid_argument("not a digit");
    return letter - '0';
}

int main() {
    try {
        callmon::Session session("parser.profile", callmon::timed());
        CALLMON_REGION("parse");
        int sum = 0;
        for (const char *letter = "1234x"; *letter; letter++) sum += digit(*letter);
        return sum;
    } catch (const std::invalid_argument &) {
        return 0;
    }
}
