treadle_add_layer(kernels)
target_link_libraries(treadle_kernels PUBLIC treadle_graph Eigen3::Eigen hwy::hwy)
target_compile_definitions(treadle_kernels PUBLIC EIGEN_USE_THREADS EIGEN_FAST_MATH=0 EIGEN_NO_CPUID)
# Highway includes a source again by its name, and what a kernel inlines must not depend on a batch.
set_target_properties(treadle_kernels PROPERTIES UNITY_BUILD OFF)
treadle_precompile(treadle_kernels)

# Highway builds one copy of simd/ per instruction set. The oldest is SSE4 (x86-64-v2, checked at
# run time), so no kernel has to work on one-lane vectors.
add_library(treadle_simd INTERFACE)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_options(treadle_simd INTERFACE -msse4.2)
  target_compile_definitions(treadle_simd INTERFACE HWY_DISABLE_PCLMUL_AES
    "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_SSE4))")
else()
  # The second turns off dispatch at run time. For that, Highway 1.0 would mark its functions as
  # needing the crypto extension, and GCC could not inline them into implicit constructors.
  target_compile_definitions(treadle_simd INTERFACE
    HWY_COMPILE_ONLY_STATIC TOOLCHAIN_MISS_SYS_AUXV_H)
endif()
target_link_libraries(treadle_simd INTERFACE hwy::hwy)
target_link_libraries(treadle_kernels PRIVATE treadle_simd)

# A short loop is slower across two cache lines, and where it falls must not be left to the linker.
file(GLOB simd_sources CONFIGURE_DEPENDS simd/*.cc)
set_property(SOURCE ${simd_sources} PROPERTY COMPILE_OPTIONS -falign-loops=64)

# The loop over a chain's links is entered so often that the padding before it would count.
set_property(SOURCE simd/chain.cc PROPERTY COMPILE_OPTIONS "")

# GCC leaves each vector's instructions together unless asked, and no CPU looks far enough ahead to
# overlap whole activations by itself.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  set_property(SOURCE simd/elementwise.cc simd/gate.cc simd/softmax.cc APPEND
               PROPERTY COMPILE_OPTIONS -fschedule-insns -fsched-pressure)
endif()

# The transform gains a quarter from having its recursion inlined and its complex numbers left in
# scalar registers.
set_property(SOURCE cpu/signal/fourier.cc PROPERTY COMPILE_OPTIONS -O3 -fno-tree-vectorize)

# Otherwise each complex product of a transform is tested for NaN, to recover infinities.
include(CheckCXXCompilerFlag)
check_cxx_compiler_flag(-fcx-limited-range TREADLE_HAS_LIMITED_RANGE)
if(TREADLE_HAS_LIMITED_RANGE)
  set_property(SOURCE cpu/signal/fourier.cc APPEND PROPERTY COMPILE_OPTIONS -fcx-limited-range)
endif()

# A precompiled header holds only for the options that it was made with.
set_property(SOURCE ${simd_sources} cpu/signal/fourier.cc PROPERTY SKIP_PRECOMPILE_HEADERS ON)

# These checks keep every variable of an unrolled tile in memory, and GCC then takes many minutes
# over one file. ASan still sees each load and store.
if(TREADLE_SANITIZE STREQUAL "address")
  set_property(SOURCE ${simd_sources} APPEND PROPERTY COMPILE_OPTIONS
    "-fno-sanitize-address-use-after-scope;-fno-sanitize=alignment,null,object-size,pointer-overflow")
endif()
