include(GoogleTest)

file(GLOB support CONFIGURE_DEPENDS support/*.cc)
add_library(treadle_test_support STATIC ${support})
target_link_libraries(treadle_test_support PUBLIC treadle_runtime GTest::gmock TBB::tbb)

if(CMAKE_CROSSCOMPILING_EMULATOR)
  target_compile_definitions(treadle_test_support PUBLIC TREADLE_EMULATED)
  # Tests from outside start the command through this script.
  list(JOIN CMAKE_CROSSCOMPILING_EMULATOR " " emulator)
  file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/emulated/treadle
    CONTENT "#!/bin/sh\nexec ${emulator} '${PROJECT_BINARY_DIR}/bin/treadle' \"$@\"\n"
    FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
endif()

# treadle_add_tests(FOLDER LIBRARY...): the program FOLDER_tests, from every source in FOLDER.
function(treadle_add_tests folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cc)
  list(FILTER sources EXCLUDE REGEX /device/plugin/)
  add_executable(${folder}_tests ${sources})
  target_link_libraries(${folder}_tests PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  # Test code is long and runs once: optimising it costs more time than it saves.
  target_compile_options(${folder}_tests PRIVATE -O0)
  gtest_discover_tests(${folder}_tests DISCOVERY_MODE PRE_TEST
    PROPERTIES TIMEOUT 300 LABELS ${folder})
endfunction()

treadle_add_tests(graph treadle_test_support treadle_graphdef Snappy::snappy)
treadle_add_tests(kernels treadle_test_support)
# Again under each lower instruction set. A cap that the CPU does not reach changes nothing.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  foreach(isa avx2 sse4)
    add_test(NAME kernels_${isa} COMMAND kernels_tests --gtest_brief)
    set_tests_properties(kernels_${isa} PROPERTIES ENVIRONMENT TREADLE_ISA=${isa} LABELS kernels)
  endforeach()
  # Zen's differ from the plain ones only in their products, and either may be the default.
  foreach(isa avx2_zen avx512 avx512_zen)
    add_test(NAME products_${isa} COMMAND kernels_tests --gtest_brief --gtest_filter=*MatMul*:Accuracy.*:FastProduct.*)
    set_tests_properties(products_${isa} PROPERTIES ENVIRONMENT TREADLE_ISA=${isa} LABELS kernels)
  endforeach()
endif()
treadle_add_tests(runtime treadle_test_support treadle_task_limit nlohmann_json::nlohmann_json)
# The width of a vector decides how these are cut, and so which sums a budget could reorder.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  foreach(isa avx2 sse4)
    add_test(NAME scans_${isa} COMMAND runtime_tests --gtest_brief --gtest_filter=Scans.*:JoinedConvolution.*:LayerNorms.*:Hoisting.*)
    set_tests_properties(scans_${isa} PROPERTIES ENVIRONMENT TREADLE_ISA=${isa} LABELS runtime)
  endforeach()
endif()

treadle_add_tests(c_api treadle_test_support treadle_failing_allocator)
target_compile_definitions(c_api_tests PRIVATE TREADLE_MODELS="${CMAKE_CURRENT_SOURCE_DIR}/models")

treadle_add_tests(allocation treadle_test_support treadle_failing_allocator)
# Alone, each test meets only fresh memory, whose zeros hide the use of what was never initialised.
add_test(NAME AllocationFailure.InUsedMemory
  COMMAND allocation_tests --gtest_filter=AllocationFailure.*)
target_compile_definitions(allocation_tests PRIVATE
  TREADLE_SHARED_CASES="${PROJECT_SOURCE_DIR}/../shared/cases")

# The simulated device takes the plug-in's name, in a folder of its own. The tests find it beside
# themselves, and the command finds it beside the library, if LD_LIBRARY_PATH names that folder.
set(device_folder ${CMAKE_CURRENT_BINARY_DIR}/device)
file(GLOB simulation CONFIGURE_DEPENDS device/plugin/*.cc)
add_library(simulated_device MODULE ${simulation})
target_link_libraries(simulated_device PRIVATE treadle_kernels)
target_compile_options(simulated_device PRIVATE -O0)
set_target_properties(simulated_device PROPERTIES
  PREFIX "" OUTPUT_NAME treadle_cuda LIBRARY_OUTPUT_DIRECTORY ${device_folder})
add_custom_command(TARGET simulated_device POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E create_symlink
    $<TARGET_SONAME_FILE:treadle> ${device_folder}/$<TARGET_SONAME_FILE_NAME:treadle>)

treadle_add_tests(device treadle_test_support)
add_dependencies(device_tests simulated_device)
set_target_properties(device_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${device_folder})
target_compile_definitions(device_tests PRIVATE
  TREADLE_SIMULATED_DEVICE="$<TARGET_FILE:simulated_device>")

# tests/package loads and unloads this.
add_library(test_plugin MODULE package/plugin.cc)
target_link_libraries(test_plugin PRIVATE treadle)

# tests/repro preloads this, to give the library the faults that the reproducers guard against.
add_library(test_faults MODULE repro/faults.cc)
target_link_libraries(test_faults PRIVATE treadle ${CMAKE_DL_LIBS})

# The layers share one namespace, and the linker would silently merge two types of one name. With
# all their headers in one source, the compiler refuses them.
file(GLOB_RECURSE headers CONFIGURE_DEPENDS ../graph/*.h ../kernels/*.h ../runtime/*.h)
list(FILTER headers EXCLUDE REGEX "-inl\\.h$")
list(TRANSFORM headers REPLACE "(.+)" "#include \"\\1\"\n")
list(JOIN headers "" includes)
file(CONFIGURE OUTPUT all_headers.cc CONTENT "${includes}")
add_library(treadle_all_headers OBJECT ${CMAKE_CURRENT_BINARY_DIR}/all_headers.cc)
target_link_libraries(treadle_all_headers PRIVATE treadle_runtime TBB::tbb)
target_compile_options(treadle_all_headers PRIVATE -O0)

add_subdirectory(fuzz)
if(TARGET treadle_cuda)
  add_subdirectory(cuda)
endif()
