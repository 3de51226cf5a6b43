! Module procedures, an external subroutine and a recursive function.
module grid
  implicit none
contains
  subroutine relax(cells)
    real, intent(inout) :: cells(:)
    integer :: i
    do i = 2, size(cells) - 1
      cells(i) = (cells(i - 1) + cells(i + 1)) / 2
    end do
  end subroutine

  recursive integer function levels(n) result(count)
    integer, intent(in) :: n
    count = 0
    if (n > 1) count = 1 + levels(n / 2)
  end function
end module

subroutine solve(steps)
  use grid
  integer, intent(in) :: steps
  real :: cells(4000)
  integer :: step
  cells = 1
  cells(1) = 100
  do step = 1, steps
    call relax(cells)
  end do
  print *, cells(10), levels(size(cells))
end subroutine

program heat
  call solve(2000)
end program
