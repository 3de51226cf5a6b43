#include "fractal.h"

#include <math.h>

int escape_time(double x, double y) {
    double re = 0, im = 0;
    int steps = 0;
    for (; steps < 1000 && re * re + im * im < 4; steps++) {
        double next = re * re - im * im + x;
        im = 2 * re * im + y;
        re = next;
    }
    return steps;
}

unsigned char shade(int steps) { return 255 * pow(steps / 1000.0, 0.3); }
