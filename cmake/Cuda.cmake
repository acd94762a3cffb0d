# Looks for what the GPU plug-in needs, and never requires it. If all is there, it enables CUDA and
# defines the target treadle_nvidia.

if(NOT TREADLE_BUILD_CUDA)
  return()
endif()

find_package(CUDAToolkit 13 QUIET)
find_path(CUDNN_INCLUDE_DIR cudnn_graph.h HINTS ${CUDAToolkit_INCLUDE_DIRS}) # new in cuDNN 9
find_library(CUDNN_LIBRARY NAMES cudnn libcudnn.so.9 HINTS ${CUDAToolkit_LIBRARY_DIR})
if(NOT TARGET CUDA::cublas OR NOT TARGET CUDA::nvrtc OR NOT CUDAToolkit_NVCC_EXECUTABLE OR NOT CUDNN_INCLUDE_DIR OR NOT CUDNN_LIBRARY)
  message(STATUS "No GPU plug-in: it needs the CUDA Toolkit 13 or later, and cuDNN 9")
  return()
endif()

if(NOT CMAKE_CUDA_COMPILER)
  # An nvcc that refuses this C++ compiler would otherwise end the configuration.
  file(CONFIGURE OUTPUT probe.cu CONTENT "")
  execute_process(COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -ccbin ${CMAKE_CXX_COMPILER} -std=c++20 -E probe.cu
    WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} OUTPUT_QUIET ERROR_VARIABLE cause RESULT_VARIABLE failed)
  if(failed)
    message(STATUS "No GPU plug-in: nvcc does not work with ${CMAKE_CXX_COMPILER}:\n${cause}")
    return()
  endif()
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE} CACHE FILEPATH "nvcc" FORCE)
  set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER} CACHE FILEPATH "nvcc's C++ compiler")
endif()

# Code for 8.0 runs on all of Ampere and Ada, and that for 10.0 and 12.0 on Blackwell's two families.
# Only other chips need the PTX, which a driver refuses if it is older than the Toolkit.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90-real 100 120-real)
endif()
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared)
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_EXTENSIONS OFF)
enable_language(CUDA)
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20) # CMake knows it only from 3.25.2

add_library(treadle_nvidia INTERFACE)
target_include_directories(treadle_nvidia SYSTEM INTERFACE ${CUDNN_INCLUDE_DIR})
target_link_libraries(treadle_nvidia INTERFACE CUDA::cudart CUDA::cublas CUDA::nvrtc ${CUDNN_LIBRARY})
# CMake adds the driver to NVRTC, and not every compiler drops a library that nothing calls.
target_link_options(treadle_nvidia INTERFACE LINKER:--as-needed)
