# Defines kissfft::templates, the C++ class of KISS FFT. It is one header, so nothing is linked, and
# a build for another architecture can use this machine's copy.

find_path(KissFFT_INCLUDE_DIR kissfft.hh PATH_SUFFIXES kissfft CMAKE_FIND_ROOT_PATH_BOTH)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(KissFFT REQUIRED_VARS KissFFT_INCLUDE_DIR)

if(KissFFT_FOUND AND NOT TARGET kissfft::templates)
  add_library(kissfft::templates INTERFACE IMPORTED)
  set_target_properties(kissfft::templates PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES ${KissFFT_INCLUDE_DIR})
endif()
