/* The steps until the orbit of a point leaves the Mandelbrot set's disc, at most 1000. */
int escape_time(double x, double y);

/* A grey level for such a count. */
unsigned char shade(int steps);
