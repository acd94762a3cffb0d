# Each example is a project of its own, which builds against an installed Treadle. Here an empty
# package file answers its find_package(treadle), since the target exists already.
file(WRITE ${CMAKE_FIND_PACKAGE_REDIRECTS_DIR}/treadleConfig.cmake "")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_subdirectory(embed)
add_subdirectory(framework)
