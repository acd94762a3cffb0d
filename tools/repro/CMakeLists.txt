# What `treadle repro` starts. It is a program of its own because it replaces the allocators and
# runs TBB's workers, which the command must not do.

# The tests provoke the same faults with these two.
add_library(treadle_task_limit STATIC task_limit.cc)
target_include_directories(treadle_task_limit PUBLIC ${PROJECT_SOURCE_DIR})

add_library(treadle_failing_allocator OBJECT allocator.cc)
target_include_directories(treadle_failing_allocator PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(treadle_failing_allocator PUBLIC ${CMAKE_DL_LIBS} TBB::tbb)
target_link_options(treadle_failing_allocator INTERFACE -rdynamic) # libtbb must see its symbols

file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/(allocator|task_limit)\\.cc$")
add_executable(treadle_repro ${sources})
target_link_libraries(treadle_repro PRIVATE
  treadle_cli treadle_failing_allocator treadle_task_limit nlohmann_json::nlohmann_json TBB::tbb)
# The work is the library's: optimising what surrounds it would only lengthen the build.
target_compile_options(treadle_repro PRIVATE -O0)
add_dependencies(treadle_command treadle_repro)

# It lies with its files in a folder beside the command's, in a build and when installed.
include(GNUInstallDirs)
cmake_path(SET installed NORMALIZE ${CMAKE_INSTALL_BINDIR}/../libexec/treadle)
set(built ${PROJECT_BINARY_DIR}/libexec/treadle)
file(RELATIVE_PATH to_lib ${CMAKE_INSTALL_FULL_BINDIR}/../libexec/treadle ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(treadle_repro PROPERTIES
  OUTPUT_NAME repro RUNTIME_OUTPUT_DIRECTORY ${built} INSTALL_RPATH_USE_LINK_PATH ON)
set_property(TARGET treadle_repro APPEND PROPERTY INSTALL_RPATH "$ORIGIN/${to_lib}")

file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.gz *.py tensorflow/*.py)
foreach(file IN LISTS files)
  configure_file(${file} ${built}/${file} COPYONLY)
endforeach()

function(treadle_install_reproducers folder)
  install(TARGETS treadle_repro DESTINATION ${folder} ${ARGN})
  foreach(file IN LISTS files)
    cmake_path(GET file PARENT_PATH subfolder)
    install(FILES ${file} DESTINATION ${folder}/${subfolder} ${ARGN})
  endforeach()
endfunction()
treadle_install_reproducers(${installed})
treadle_install_reproducers(treadle/libexec/treadle COMPONENT python EXCLUDE_FROM_ALL) # the wheel's
