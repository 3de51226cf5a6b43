! Computes pi on every core.
program integrate
  use curves
  implicit none
  integer, parameter :: strips = 20000000
  integer :: i
  real(8) :: area

  area = 0
  !$omp parallel do reduction(+:area)
  do i = 1, strips
    area = area + quarter_circle((i - 0.5d0) / strips) / strips
  end do
  print '(f8.6)', 4 * area
end program
