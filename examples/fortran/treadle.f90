! The part of treadle/c_api.h that score.f90 uses. Every handle is a type(c_ptr).
module treadle
  use, intrinsic :: iso_c_binding
  use, intrinsic :: iso_fortran_env, only: error_unit
  implicit none

  integer(c_int), parameter :: treadle_float32 = 1

  interface
    type(c_ptr) function treadle_graph_load(path, graph) bind(c)
      import
      character(kind=c_char), intent(in) :: path(*)
      type(c_ptr), intent(out) :: graph
    end function

    type(c_ptr) function treadle_session_new(graph, options, session) bind(c)
      import
      type(c_ptr), value :: graph, options
      type(c_ptr), intent(out) :: session
    end function

    type(c_ptr) function treadle_tensor_view(dtype, rank, sizes, elements, tensor) bind(c)
      import
      integer(c_int), value :: dtype, rank
      integer(c_int64_t), intent(in) :: sizes(*)
      type(c_ptr), value :: elements
      type(c_ptr), intent(out) :: tensor
    end function

    type(c_ptr) function treadle_session_prepare(session, fetches, num_fetches, feeds, num_feeds, &
                                                 targets, num_targets, prepared) bind(c)
      import
      type(c_ptr), value :: session
      type(c_ptr), intent(in) :: fetches(*), feeds(*), targets(*)
      integer(c_size_t), value :: num_fetches, num_feeds, num_targets
      type(c_ptr), intent(out) :: prepared
    end function

    type(c_ptr) function treadle_call_set_input(prepared, index, tensor) bind(c)
      import
      type(c_ptr), value :: prepared, tensor
      integer(c_size_t), value :: index
    end function

    type(c_ptr) function treadle_call_set_output(prepared, index, tensor) bind(c)
      import
      type(c_ptr), value :: prepared, tensor
      integer(c_size_t), value :: index
    end function

    type(c_ptr) function treadle_call_run(prepared, options) bind(c)
      import
      type(c_ptr), value :: prepared, options
    end function

    type(c_ptr) function treadle_status_message(status) bind(c)
      import
      type(c_ptr), value :: status
    end function

    subroutine treadle_graph_free(graph) bind(c)
      import
      type(c_ptr), value :: graph
    end subroutine

    subroutine treadle_session_free(session) bind(c)
      import
      type(c_ptr), value :: session
    end subroutine

    subroutine treadle_tensor_free(tensor) bind(c)
      import
      type(c_ptr), value :: tensor
    end subroutine

    subroutine treadle_call_free(prepared) bind(c)
      import
      type(c_ptr), value :: prepared
    end subroutine

    integer(c_size_t) function strlen(text) bind(c)
      import
      type(c_ptr), value :: text
    end function
  end interface

contains

  ! Ends the program with the message of a failure.
  subroutine check(status)
    type(c_ptr), intent(in) :: status
    type(c_ptr) :: text
    character(kind=c_char), pointer :: message(:)

    if (.not. c_associated(status)) return
    text = treadle_status_message(status)
    call c_f_pointer(text, message, [strlen(text)])
    write (error_unit, '(*(a))') message
    stop 1
  end subroutine
end module
