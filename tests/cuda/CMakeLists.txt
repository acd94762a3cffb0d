file(GLOB sources CONFIGURE_DEPENDS simulator/*.cc)
add_library(gpu_simulator MODULE ${sources})
target_link_libraries(gpu_simulator PRIVATE treadle_nvidia Eigen3::Eigen fmt::fmt ${CMAKE_DL_LIBS})
target_compile_definitions(gpu_simulator PRIVATE
  HOST_COMPILER="${CMAKE_CXX_COMPILER}" KERNEL_FOLDER="${CMAKE_CURRENT_BINARY_DIR}/kernels")
target_include_directories(gpu_simulator PRIVATE
  ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/graph/include)
target_link_options(gpu_simulator PRIVATE LINKER:--enable-new-dtags) # as the plug-in has
target_compile_options(gpu_simulator PRIVATE -Wno-unknown-pragmas) # the tasks' are for nvcc
# A GPU refuses a misaligned address, which the host would let pass.
target_compile_options(gpu_simulator PRIVATE -fsanitize=alignment -fsanitize-undefined-trap-on-error)
# AddressSanitizer cannot follow a jump to another stack.
set_source_files_properties(simulator/grid.cc PROPERTIES
  SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -fno-sanitize=address)

# It has the library's code in it, and so looks for the plug-in in its own folder.
file(GLOB sources CONFIGURE_DEPENDS gpu/*.cc)
add_executable(gpu_tests ${sources})
target_link_libraries(gpu_tests PRIVATE treadle_test_support GTest::gtest_main)
target_compile_options(gpu_tests PRIVATE -O0)
set_target_properties(gpu_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_dependencies(gpu_tests treadle_cuda gpu_simulator)

# One process each, as loading NVIDIA's libraries takes longer than most tests.
add_test(NAME gpu COMMAND gpu_tests)
add_test(NAME gpu_simulated COMMAND gpu_tests)
set_tests_properties(gpu gpu_simulated PROPERTIES TIMEOUT 600 LABELS cuda)
set_tests_properties(gpu PROPERTIES SKIP_REGULAR_EXPRESSION "it needs a GPU")
# Its cost starts it first, as it takes longer than all the other tests together.
set_tests_properties(gpu_simulated PROPERTIES COST 200 FAIL_REGULAR_EXPRESSION "it needs a GPU"
  ENVIRONMENT "LD_PRELOAD=$<TARGET_FILE:gpu_simulator>;ASAN_OPTIONS=verify_asan_link_order=0:detect_leaks=0")
