# Every dependency comes from the system. All that are missing are named at once, with one command.

macro(treadle_note_missing name debian conda)
  list(APPEND missing ${name})
  string(APPEND missing_debian " ${debian}")
  string(APPEND missing_conda " ${conda}")
endmacro()

macro(treadle_require name debian conda)
  find_package(${name} QUIET ${ARGN})
  if(NOT ${name}_FOUND)
    treadle_note_missing(${name} "${debian}" "${conda}")
  endif()
endmacro()

find_package(Threads REQUIRED)
find_package(Iconv REQUIRED) # glibc's, unless GNU libiconv's header hides that, as under conda
treadle_require(Eigen3 libeigen3-dev eigen NO_MODULE)
treadle_require(TBB libtbb-dev tbb-devel CONFIG)
treadle_require(hwy libhwy-dev libhwy CONFIG)
treadle_require(fmt libfmt-dev fmt CONFIG)
treadle_require(ZLIB zlib1g-dev zlib)
treadle_require(nlohmann_json nlohmann-json3-dev nlohmann_json CONFIG)
treadle_require(CLI11 libcli11-dev cli11 CONFIG)
treadle_require(Isal libisal-dev isa-l MODULE)
treadle_require(Snappy libsnappy-dev snappy CONFIG)
treadle_require(Libzip libzip-dev libzip MODULE)

# From version 22 only protobuf's own package file knows what it links; Debian 12 has none.
find_package(Protobuf QUIET CONFIG)
if(NOT Protobuf_FOUND)
  find_package(Protobuf QUIET MODULE)
endif()
if(NOT Protobuf_FOUND OR NOT TARGET protobuf::protoc)
  treadle_note_missing(Protobuf "libprotobuf-dev protobuf-compiler" libprotobuf)
endif()

# Since version 12, the light fmt/core.h declares fmt::format only when asked to.
if(fmt_VERSION VERSION_GREATER_EQUAL 12)
  target_compile_definitions(fmt::fmt INTERFACE FMT_DEPRECATED_HEAVY_CORE)
endif()

if(TREADLE_BUILD_TESTS)
  treadle_require(GTest "libgtest-dev libgmock-dev" "gtest gmock" CONFIG)
endif()
if(TREADLE_BUILD_BENCH)
  treadle_require(benchmark libbenchmark-dev benchmark CONFIG)
endif()

if(missing)
  list(JOIN missing ", " missing)
  message(FATAL_ERROR "Treadle needs what was not found: ${missing}. On Debian or Ubuntu, run\n"
    "  sudo apt-get install${missing_debian}\n"
    "or, in an active conda environment,\n"
    "  conda install -c conda-forge${missing_conda}\n")
endif()

# runtime/schedule works around faults in TBB's internals, which another version may have changed.
if(TBB_VERSION VERSION_LESS 2021.8 OR TBB_VERSION VERSION_GREATER_EQUAL 2023.2)
  message(WARNING "Treadle was tested with oneTBB 2021.8 and 2023.1, and this is ${TBB_VERSION}. "
                  "Run tools/dev test, which also fails each of TBB's allocations in turn.")
endif()
