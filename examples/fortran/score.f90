! Reads rows of three numbers, and writes the two that a SavedModel makes of each.
!
!   gfortran treadle.f90 score.f90 $(pkg-config --libs treadle)
!   echo 1 2 3 | ./a.out tests/models/module
program score
  use treadle
  implicit none

  ! Treadle's last axis is Fortran's first, so these are its [1, 3] and [1, 2].
  real(c_float), target :: x(3, 1), y(2, 1)
  character(kind=c_char, len=2), target :: feed = 'x'//c_null_char, fetch = 'y'//c_null_char
  character(len=4096) :: path
  type(c_ptr) :: graph, session, input, output, prepared
  integer(c_size_t), parameter :: zero = 0, one = 1
  integer :: ended

  call get_command_argument(1, path)
  call check(treadle_graph_load(trim(path)//c_null_char, graph))
  call check(treadle_session_new(graph, c_null_ptr, session))
  call check(treadle_tensor_view(treadle_float32, 2, [integer(c_int64_t) :: 1, 3], c_loc(x), input))
  call check(treadle_tensor_view(treadle_float32, 2, [integer(c_int64_t) :: 1, 2], c_loc(y), output))
  call check(treadle_session_prepare(session, [c_loc(fetch)], one, [c_loc(feed)], one, &
                                     [c_null_ptr], zero, prepared))
  call check(treadle_call_set_input(prepared, zero, input))
  call check(treadle_call_set_output(prepared, zero, output))

  do
    read (*, *, iostat=ended) x
    if (ended /= 0) exit
    call check(treadle_call_run(prepared, c_null_ptr))
    print *, y
  end do

  call treadle_call_free(prepared)
  call treadle_tensor_free(output)
  call treadle_tensor_free(input)
  call treadle_session_free(session)
  call treadle_graph_free(graph)
end program
