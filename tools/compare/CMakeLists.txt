add_library(hide_avx512 MODULE hide_avx512.cc)
