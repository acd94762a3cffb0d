# cmake --install: the command, the library, its headers and the files for find_package(treadle) and pkg-config.
# The installed tree can be moved.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_property(TARGET treadle_command APPEND PROPERTY INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
# Dependencies outside the system's folders, such as conda's, are found where they were linked.
set_target_properties(treadle treadle_command PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

install(TARGETS treadle_command)
install(TARGETS treadle EXPORT treadle INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(TARGET treadle_cuda)
  install(TARGETS treadle_cuda LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
install(DIRECTORY graph/include/ runtime/include/ TYPE INCLUDE)

# The public headers need no other package, so the exported target is the whole configuration.
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/treadle)
install(EXPORT treadle NAMESPACE treadle:: FILE treadleConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(treadleConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/treadleConfigVersion.cmake DESTINATION ${package_folder})

set(pc_folder ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
file(RELATIVE_PATH pc_to_include ${pc_folder} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${CMAKE_CURRENT_LIST_DIR}/treadle.pc.in treadle.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/treadle.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
