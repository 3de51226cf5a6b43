module curves
  implicit none
contains
  pure real(8) function quarter_circle(x)
    real(8), intent(in) :: x
    quarter_circle = sqrt(1 - x * x)
  end function
end module
