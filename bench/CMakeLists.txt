file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(treadle_bench ${sources})
target_link_libraries(treadle_bench PRIVATE treadle_runtime treadle_simd benchmark::benchmark)
set_source_files_properties(fma_peak.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON) # for Highway
set_target_properties(treadle_bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# The soak uses the library as a host would, and has the reproducers' allocator that fails on demand.
file(GLOB sources CONFIGURE_DEPENDS soak/*.cc)
add_executable(treadle_soak ${sources} ${PROJECT_SOURCE_DIR}/tools/repro/tensors.cc)
target_link_libraries(treadle_soak PRIVATE treadle_cli treadle_failing_allocator)
target_compile_options(treadle_soak PRIVATE -O0) # the work is the library's
set_target_properties(treadle_soak PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
