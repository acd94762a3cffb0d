# treadle_cuda.so, beside libtreadle.so. Its name must not start with libtreadle, which
# threadpoolctl takes for a library with a thread pool.

# The device code, and for tools/dev lint the same with warnings as errors and for one chip only.
add_library(treadle_cuda_tasks OBJECT tasks/launch.cu)
add_library(treadle_cuda_lint OBJECT EXCLUDE_FROM_ALL tasks/launch.cu)
set_target_properties(treadle_cuda_lint PROPERTIES CUDA_ARCHITECTURES 75-virtual)
foreach(target treadle_cuda_tasks treadle_cuda_lint)
  set_target_properties(${target} PROPERTIES UNITY_BUILD OFF COMPILE_OPTIONS "") # nvcc has its own
  target_compile_options(${target} PRIVATE --expt-relaxed-constexpr
    --fmad=false --ftz=true # each operation rounds, and flushes denormals, as on the CPU
    -Xcompiler=-Wall,-Wextra,-Wno-missing-field-initializers)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/graph/include)
endforeach()
target_compile_options(treadle_cuda_lint PRIVATE --Werror=all-warnings -Xcompiler=-Werror)

# NVRTC gets the headers of generated kernels from the plug-in itself.
foreach(header IN ITEMS task block vector arithmetic sine patches products tiled direct recurrence generated)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS tasks/${header}.h)
  file(READ tasks/${header}.h text)
  string(APPEND header_names "\"cuda/tasks/${header}.h\", ")
  string(APPEND header_texts "R\"header(${text})header\",\n")
endforeach()
configure_file(jit/embedded_headers.h.in embedded_headers.h @ONLY)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(treadle_cuda MODULE ${sources} $<TARGET_OBJECTS:treadle_cuda_tasks>)
target_compile_options(treadle_cuda PRIVATE -Wno-unknown-pragmas) # the tasks' are for nvcc
target_link_libraries(treadle_cuda PRIVATE treadle_nvidia fmt::fmt ${CMAKE_DL_LIBS})
target_include_directories(treadle_cuda PRIVATE
  ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/graph/include ${CMAKE_CURRENT_BINARY_DIR})

set(version_script ${CMAKE_CURRENT_SOURCE_DIR}/treadle_cuda.map)
target_link_options(treadle_cuda PRIVATE LINKER:--version-script=${version_script}
  LINKER:--enable-new-dtags # so that LD_LIBRARY_PATH comes first
  $<$<NOT:$<BOOL:${TREADLE_SANITIZE}>>:LINKER:-z,defs>) # it must need no hidden symbol of the library

# Where pip puts NVIDIA's wheels, seen from a package in site-packages and from an environment's lib.
set(site_folders .. ../..)
foreach(minor RANGE 10 15)
  list(APPEND site_folders python3.${minor}/site-packages)
endforeach()
foreach(site IN LISTS site_folders)
  list(APPEND wheel_folders
    $ORIGIN/${site}/nvidia/cu${CUDAToolkit_VERSION_MAJOR}/lib $ORIGIN/${site}/nvidia/cudnn/lib)
endforeach()

set_target_properties(treadle_cuda PROPERTIES
  PREFIX ""
  UNITY_BUILD_BATCH_SIZE 0
  LINKER_LANGUAGE CXX
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  LINK_DEPENDS ${version_script}
  BUILD_RPATH "$ORIGIN;${wheel_folders}"
  INSTALL_RPATH "$ORIGIN;${wheel_folders}"
  INSTALL_RPATH_USE_LINK_PATH ON)
