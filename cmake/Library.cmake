# libtreadle.so: the three layers whole, behind the public headers.

add_library(treadle SHARED
  $<TARGET_OBJECTS:treadle_graph> $<TARGET_OBJECTS:treadle_kernels> $<TARGET_OBJECTS:treadle_runtime>)
add_library(treadle::treadle ALIAS treadle)
target_link_libraries(treadle PRIVATE treadle_runtime) # for the libraries that the layers use
target_compile_features(treadle PUBLIC cxx_std_20)
target_include_directories(treadle INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/graph/include>
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/runtime/include>)

set(version_script ${CMAKE_CURRENT_LIST_DIR}/treadle.map)
target_link_options(treadle PRIVATE
  LINKER:--version-script=${version_script}
  LINKER:--as-needed
  LINKER:-Bsymbolic-functions
  # Sleeping helpers are inside this library's code, so dlclose must leave it mapped.
  LINKER:-z,nodelete)

set_target_properties(treadle PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  LINK_DEPENDS ${version_script})
