# make FC='callmon fc' && ./integrate && callmon flat

FFLAGS = -O2 -g -Wall -fopenmp

integrate: curves.f90 integrate.f90
	$(FC) $(FFLAGS) -o $@ $^
