# autoreconf -i && ./configure CC='callmon cc' && make && ./mandelbrot && callmon flat

AC_INIT([mandelbrot], [1.0])
AM_INIT_AUTOMAKE([foreign subdir-objects no-dependencies])
AC_PROG_CC
LT_INIT([disable-static])
AC_SEARCH_LIBS([pow], [m])
AC_SEARCH_LIBS([pthread_create], [pthread])
AC_CHECK_SIZEOF([long])
AC_CONFIG_FILES([Makefile])
AC_OUTPUT
