# How every target is compiled, and the one way to declare a layer.

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Libraries' headers take far longer to compile and to lint than our sources, which therefore share
# them in batches. Names in unnamed namespaces must differ within a target.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()

# The loops that matter are vectorised by hand, so -O3 would only lengthen the build.
string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

# A multiply and an add fuse only where the source says so, or bits would depend on the compiler.
add_compile_options(-ffp-contract=off -fno-math-errno)

# Calls within the library are direct, also to what it exports, and those to others take one jump.
add_compile_options(-fno-semantic-interposition -fno-plt)

# GCC would clear and copy a Shape with `rep`, which takes longer to start than vectors to finish.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_compile_options(-mstringop-strategy=libcall)
endif()

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
if(TREADLE_WERROR)
  add_compile_options(-Werror)
endif()

add_link_options(-pthread) # before 2.34, glibc keeps threads in a library of their own

# treadle_precompile(TARGET): for a target whose sources are compiled one by one. These headers
# would take a third of its time.
function(treadle_precompile target)
  target_precompile_headers(${target} PRIVATE
    <algorithm> <array> <chrono> <cmath> <functional> <map> <memory> <memory_resource> <numeric>
    <optional> <span> <string> <variant> <vector> <fmt/format.h>)
endfunction()

# treadle_add_layer(NAME): the static library treadle_NAME, from every source under this folder.
function(treadle_add_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  add_library(treadle_${name} STATIC ${sources})
  target_include_directories(treadle_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/include)
    target_include_directories(treadle_${name} PUBLIC include)
  endif()
endfunction()
