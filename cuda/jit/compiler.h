#pragma once

#include <map>
#include <mutex>
#include <string>

#include "cuda/context.h"

namespace treadle::cuda {

// Turns generated source into kernels with NVRTC, and keeps them for as long as it lives. It makes
// machine code for the very GPU, so the driver has nothing to compile. Thread-safe.
class Compiler {
 public:
  // `capability` is as 90 for Hopper. Throws Error if NVRTC has no code for that.
  Compiler(const Context& context, int capability);

  // Throws Error, with the compiler's words.
  cudaKernel_t kernel_for(const std::string& source);

 private:
  struct Loaded {
    explicit Loaded(const Context& context) : library(context) {}

    InContext<cudaLibrary_t, cudaLibraryUnload> library;
    cudaKernel_t kernel = nullptr;
  };

  std::string compile(const std::string& source) const;

  Context context_;
  std::string architecture_;  // the option
  std::mutex finding_;
  std::map<std::string, std::unique_ptr<Loaded>> loaded_;
};

}  // namespace treadle::cuda
