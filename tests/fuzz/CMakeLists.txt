# Every build compiles the fuzz targets, so that they keep up. Only a fuzzer build links them.

# treadle_add_fuzzer(NAME SOURCES FILE... LIBRARIES LIBRARY...): the program fuzz_NAME.
function(treadle_add_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 fuzzer "" "" "SOURCES;LIBRARIES")
  if(TREADLE_SANITIZE STREQUAL "fuzzer")
    add_executable(fuzz_${name} ${fuzzer_SOURCES})
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    # Paths through the harness are not worth exploring.
    target_compile_options(fuzz_${name} PRIVATE -fno-sanitize=fuzzer-no-link)
  else()
    add_library(fuzz_${name} OBJECT ${fuzzer_SOURCES})
    target_compile_options(fuzz_${name} PRIVATE -O0)
  endif()
  target_link_libraries(fuzz_${name} PRIVATE ${fuzzer_LIBRARIES})
endfunction()

treadle_add_fuzzer(graphs SOURCES graphs.cc graph_mutator.cc value_mutator.cc
  LIBRARIES treadle_runtime treadle_graphdef)
treadle_add_fuzzer(checkpoints SOURCES checkpoints.cc LIBRARIES treadle_graph treadle_graphdef)
treadle_add_fuzzer(arrays SOURCES arrays.cc LIBRARIES treadle_cli)
treadle_add_fuzzer(text SOURCES text.cc LIBRARIES treadle_cli treadle_runtime)
treadle_add_fuzzer(wav SOURCES wav.cc LIBRARIES treadle_kernels)
