// A GPU for a machine that has none. With LD_PRELOAD, this library takes the calls of the real
// plug-in that need hardware, checks them against what NVIDIA's manuals ask, and does their work on
// the host at once. Tasks and generated kernels run from their own source. cuDNN's descriptors,
// heuristics and plans stay the real library's, which is told that the GPU is an H100.
//
// The variable SIMULATED_GPU names a way to go wrong: see the uses of is_simulating().
#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

#define SIMULATED extern "C" [[gnu::visibility("default")]]

namespace treadle::simulator {

bool is_simulating(std::string_view trouble);

// Ends the process unless it holds, so that no fallback of the plug-in can hide a broken rule.
void require(bool holds, const char* rule);

void require_context();
void require_no_capture();

// For calls that may, which is an error while any thread captures.
void wait_for_whole_gpu();

// Adds a line to the file that the variable SIMULATED_CALLS names, if any.
void note_call(const char* call);

// That these bytes are within one allocation, and start at a multiple of `alignment`.
void require_on_device(const void* data, size_t bytes, size_t alignment);

// Does a stream's work, or keeps it if the thread is capturing.
void enqueue(std::function<void()> work);

// Runs the threads of a kernel's blocks. Each may ask for its number, and use cuda/tasks/block.h.
void run_grid(unsigned blocks, const std::function<void(unsigned thread)>& body);

// A kernel that cudaLibraryGetKernel has given. Returns false for any other.
bool launch_generated(const void* kernel, unsigned blocks, const void* parameters);

// As a tensor core reads it.
float as_tf32(float x);

}  // namespace treadle::simulator
