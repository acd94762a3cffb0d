// Generated kernels. The real NVRTC must compile each for Ampere and for Hopper, with no warning
// and no local memory. The host's compiler then makes a library of the same source, whose path
// stands in for the machine code. Both are remembered in the build folder, by all that they depend
// on.
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nvrtc.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "cuda/tasks/generated.h"
#include "tests/cuda/simulator/simulator.h"

struct _nvrtcProgram {  // NOLINT(bugprone-reserved-identifier): NVRTC's name
  std::string source;
  std::vector<const char*> texts;
  std::vector<const char*> names;
  std::string library;
};

namespace treadle::simulator {
namespace {

namespace fs = std::filesystem;

std::mutex loading;
auto& loaded = *new std::set<const void*>;

// The plug-in has loaded the real one, out of the reach of RTLD_NEXT.
#define REAL_NVRTC(function) reinterpret_cast<decltype(&(function))>(dlsym(real_nvrtc(), #function))
void* real_nvrtc() {
  return dlopen(fmt::format("libnvrtc.so.{}", CUDART_VERSION / 1000).c_str(),
                RTLD_LAZY | RTLD_NOLOAD);
}

void require_registers_only(const _nvrtcProgram& program, std::vector<const char*> options) {
  nvrtcProgram real = nullptr;
  REAL_NVRTC(nvrtcCreateProgram)(&real, program.source.c_str(), "fused.cu",
                                 static_cast<int>(program.names.size()), program.texts.data(),
                                 program.names.data());
  options.push_back("--ptxas-options=--warn-on-local-memory-usage");
  options.push_back("--ptxas-options=--warn-on-spills");
  const nvrtcResult status =
      REAL_NVRTC(nvrtcCompileProgram)(real, static_cast<int>(options.size()), options.data());
  size_t bytes = 0;
  REAL_NVRTC(nvrtcGetProgramLogSize)(real, &bytes);
  std::vector<char> log(bytes + 1);
  REAL_NVRTC(nvrtcGetProgramLog)(real, log.data());
  REAL_NVRTC(nvrtcDestroyProgram)(&real);
  const bool is_clean = status == NVRTC_SUCCESS && log[0] == 0;
  if (!is_clean) fmt::print(stderr, "{}\n{}\n", program.source, log.data());
  require(is_clean, "NVRTC compiles each kernel with no warning and no local memory");
}

// A GPU refuses a misaligned address, which the host would let pass.
constexpr std::string_view kHostOptions =
    "-std=c++20 -O1 -w -shared -fPIC -nostdinc++ -nostdlib -ffp-contract=off -fno-strict-aliasing "
    "-fsanitize=alignment -fsanitize-undefined-trap-on-error";

void compile_for_host(const _nvrtcProgram& program) {
  const fs::path folder = fmt::format("{}.{}", program.library, gettid());
  const auto write = [&](const char* name, std::string_view text) {
    fs::create_directories((folder / name).parent_path());
    std::ofstream(folder / name) << text;
  };
  write("fused.cc", program.source);
  for (size_t i = 0; i < program.names.size(); ++i) write(program.names[i], program.texts[i]);
  const std::string command =
      fmt::format("unset LD_PRELOAD; cd '{}' && '{}' {} -I. fused.cc -o fused.so -lm",
                  folder.string(), HOST_COMPILER, kHostOptions);
  require(std::system(command.c_str()) == 0, "the host compiles each kernel");
  fs::rename(folder / "fused.so", program.library);
  fs::remove_all(folder);
}

}  // namespace

SIMULATED nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source,
                                         const char* /*name*/, int headers,
                                         const char* const* texts, const char* const* names) {
  *program = new _nvrtcProgram{source, {texts, texts + headers}, {names, names + headers}};
  return NVRTC_SUCCESS;
}

SIMULATED nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete *program;
  return NVRTC_SUCCESS;
}

SIMULATED nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count,
                                          const char* const* given) {
  note_call("compile");
  std::vector<const char*> options(given, given + count);
  require(std::strcmp(options[0], "--gpu-architecture=sm_90") == 0,
          "code is made for the very GPU");
  const std::string all = fmt::format("{}{}{}{}{}", program->source, fmt::join(program->texts, ""),
                                      fmt::join(options, " "), kHostOptions, CUDART_VERSION);
  program->library = fmt::format("{}/{:016x}.so", KERNEL_FOLDER, std::hash<std::string>()(all));
  if (fs::exists(program->library)) return NVRTC_SUCCESS;
  for (const char* architecture : {"--gpu-architecture=sm_80", "--gpu-architecture=sm_90"}) {
    options[0] = architecture;
    require_registers_only(*program, options);
  }
  compile_for_host(*program);
  return NVRTC_SUCCESS;
}

SIMULATED nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* bytes) {
  *bytes = program->library.size() + 1;
  return NVRTC_SUCCESS;
}

SIMULATED nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* code) {
  std::memcpy(code, program->library.c_str(), program->library.size() + 1);
  return NVRTC_SUCCESS;
}

SIMULATED cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* code,
                                          cudaJitOption* /*options*/, void** /*values*/,
                                          unsigned /*count*/,
                                          cudaLibraryOption* /*library_options*/,
                                          void** /*library_values*/, unsigned /*library_count*/) {
  require_context();
  wait_for_whole_gpu();
  *library = static_cast<cudaLibrary_t>(dlopen(static_cast<const char*>(code), RTLD_NOW));
  require(*library != nullptr, "a kernel's library loads");
  return cudaSuccess;
}

SIMULATED cudaError_t cudaLibraryUnload(cudaLibrary_t library) {
  wait_for_whole_gpu();
  dlclose(library);
  return cudaSuccess;
}

SIMULATED cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t library,
                                           const char* name) {
  *kernel = static_cast<cudaKernel_t>(dlsym(library, name));
  require(*kernel != nullptr, "a library has its kernel");
  const std::lock_guard lock(loading);
  loaded.insert(*kernel);
  return cudaSuccess;
}

bool launch_generated(const void* kernel, unsigned blocks, const void* parameters) {
  if (const std::lock_guard lock(loading); !loaded.contains(kernel)) return false;
  enqueue([blocks,
           function = reinterpret_cast<void (*)(cuda::Parameters)>(const_cast<void*>(kernel)),
           copy = *static_cast<const cuda::Parameters*>(parameters)] {
    run_grid(blocks, [&](unsigned /*thread*/) { function(copy); });
  });
  return true;
}

}  // namespace treadle::simulator
