module grid
contains
  subroutine relax(total)
    integer :: total
    total = total + 1
  end subroutine
end module

subroutine solve(total)
  use grid
  integer :: total, step
  do step = 1, 6
    call relax(total)
  end do
end subroutine

program heat
  integer :: total = 0
  call solve(total)
end program
