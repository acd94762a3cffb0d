#include "cuda/jit/compiler.h"

#include <fmt/format.h>
#include <nvrtc.h>

#include <array>
#include <vector>

#include "cuda/jit/source.h"
#include "embedded_headers.h"
#include "treadle/error.h"

namespace treadle::cuda {
namespace {

void check_nvrtc(nvrtcResult status, std::string_view call) {
  if (status != NVRTC_SUCCESS) {
    throw Error(fmt::format("{} failed: {}", call, nvrtcGetErrorString(status)));
  }
}

nvrtcResult destroy_program(nvrtcProgram program) { return nvrtcDestroyProgram(&program); }

// Machine code also runs on the later chips of its generation.
int architecture_for(int capability) {
  int count = 0;
  check_nvrtc(nvrtcGetNumSupportedArchs(&count), "nvrtcGetNumSupportedArchs");
  std::vector<int> known(count);
  check_nvrtc(nvrtcGetSupportedArchs(known.data()), "nvrtcGetSupportedArchs");
  int best = 0;
  for (const int each : known) {
    if (each / 10 == capability / 10 && each <= capability) best = std::max(best, each);
  }
  if (best == 0) {
    throw Error(fmt::format("NVRTC has no code for compute capability {}.{}; install a newer one",
                            capability / 10, capability % 10));
  }
  return best;
}

}  // namespace

Compiler::Compiler(const Context& context, int capability)
    : context_(context),
      architecture_(fmt::format("--gpu-architecture=sm_{}", architecture_for(capability))) {}

std::string Compiler::compile(const std::string& source) const {
  nvrtcProgram program = nullptr;
  check_nvrtc(nvrtcCreateProgram(&program, source.c_str(), "fused.cu", kHeaderNames.size(),
                                 kHeaderTexts.data(), kHeaderNames.data()),
              "nvrtcCreateProgram");
  const Owned<nvrtcProgram, destroy_program> owner(program);
  // Each operation rounds, and flushes denormals, as on the CPU. NVRTC's own cache would write to
  // the user's home folder.
  const std::array options{architecture_.c_str(), "--std=c++20", "--fmad=false",
                           "--ftz=true",          "--minimal",   "--no-cache"};
  size_t bytes = 0;
  if (nvrtcCompileProgram(program, options.size(), options.data()) != NVRTC_SUCCESS) {
    check_nvrtc(nvrtcGetProgramLogSize(program, &bytes), "nvrtcGetProgramLogSize");
    std::vector<char> log(bytes + 1);
    check_nvrtc(nvrtcGetProgramLog(program, log.data()), "nvrtcGetProgramLog");
    throw Error(fmt::format("NVRTC cannot compile its kernel: {}", log.data()));
  }
  check_nvrtc(nvrtcGetCUBINSize(program, &bytes), "nvrtcGetCUBINSize");
  std::string code(bytes, 0);
  check_nvrtc(nvrtcGetCUBIN(program, code.data()), "nvrtcGetCUBIN");
  return code;
}

// No lock is held while it compiles, so racing callers each do, and the first to finish wins.
cudaKernel_t Compiler::kernel_for(const std::string& source) {
  {
    const std::lock_guard lock(finding_);
    if (const auto found = loaded_.find(source); found != loaded_.end()) {
      return found->second->kernel;
    }
  }
  const std::string code = compile(source);
  auto loaded = std::make_unique<Loaded>(context_);
  loaded->library.create([&](cudaLibrary_t* library) {
    TREADLE_CHECKED(cudaLibraryLoadData, library, code.data(), nullptr, nullptr, 0, nullptr,
                    nullptr, 0);
  });
  const Context::Scope scope(context_);
  TREADLE_CHECKED(cudaLibraryGetKernel, &loaded->kernel, loaded->library.get(), kKernelName);
  const std::lock_guard lock(finding_);
  return loaded_.try_emplace(source, std::move(loaded)).first->second->kernel;
}

}  // namespace treadle::cuda
