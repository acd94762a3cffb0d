# The package, importable with PYTHONPATH=build/python, and its install rules: the component `python`
# is the content of a wheel.

find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module
  OPTIONAL_COMPONENTS Development.SABIModule)
if(Python_FOUND)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
      "import nanobind, numpy; print(nanobind.cmake_dir(), numpy.get_include(), sep=';', end='')"
    OUTPUT_VARIABLE folders ERROR_QUIET)
endif()
if(folders)
  list(POP_FRONT folders nanobind_DIR numpy_include)
  find_package(nanobind 3.1 QUIET CONFIG NO_DEFAULT_PATH)
endif()
if(NOT nanobind_FOUND)
  set(severity STATUS)
  if(SKBUILD)
    set(severity FATAL_ERROR)
  endif()
  message(${severity} "No Python package: it needs Python 3.10 with its headers (python3-dev), "
                      "nanobind 3.1 and NumPy. Python_EXECUTABLE chooses the Python.")
  return()
endif()

set(package ${CMAKE_CURRENT_BINARY_DIR}/treadle)

file(GLOB sources CONFIGURE_DEPENDS native/*.cc)
# The stable ABI takes effect from Python 3.12 and CMake 3.26 on.
nanobind_add_module(treadle_python STABLE_ABI NB_DOMAIN treadle NB_SUPPRESS_WARNINGS NOMINSIZE
  ${sources})
target_include_directories(treadle_python PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(treadle_python SYSTEM PRIVATE ${numpy_include})
target_compile_definitions(treadle_python PRIVATE
  NPY_TARGET_VERSION=NPY_1_23_API_VERSION NPY_NO_DEPRECATED_API=NPY_1_23_API_VERSION)
target_link_libraries(treadle_python PRIVATE treadle::treadle Eigen3::Eigen Isal::isal)
set_target_properties(treadle_python PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package}
  INSTALL_RPATH $ORIGIN/${CMAKE_INSTALL_LIBDIR} INSTALL_RPATH_USE_LINK_PATH ON)

# Links, so that an edit needs no build.
file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/treadle treadle/*)
list(REMOVE_ITEM entries __pycache__)
file(MAKE_DIRECTORY ${package})
foreach(entry IN LISTS entries)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/treadle/${entry} ${package}/${entry} SYMBOLIC)
endforeach()
file(CREATE_LINK ${PROJECT_BINARY_DIR}/bin ${package}/bin SYMBOLIC)

set(companions treadle treadle_command)
if(TARGET treadle_cuda)
  list(APPEND companions treadle_cuda)
endif()
add_custom_target(treadle_wheel_contents DEPENDS treadle_python ${companions})

set(component COMPONENT python EXCLUDE_FROM_ALL)
set(libraries treadle/${CMAKE_INSTALL_LIBDIR})
install(DIRECTORY treadle DESTINATION . ${component} PATTERN __pycache__ EXCLUDE)
install(TARGETS treadle_python DESTINATION treadle ${component})
install(TARGETS ${companions}
  RUNTIME DESTINATION treadle/bin ${component}
  LIBRARY DESTINATION ${libraries} ${component} NAMELINK_SKIP)
# A wheel cannot hold links.
set(installed "\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${libraries}")
install(CODE "file(RENAME \"${installed}/$<TARGET_FILE_NAME:treadle>\"
                          \"${installed}/$<TARGET_SONAME_FILE_NAME:treadle>\")" ${component})
