#include "cuda/libraries.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>
#include <nvrtc.h>

#include <filesystem>

#include "cuda/status.h"
#include "treadle/error.h"

namespace treadle::cuda {
namespace {

// A part from another folder than its library's would be of another version.
void load_part(std::string_view title, const std::string& library, const std::string& part) {
  void* handle = dlopen(library.c_str(), RTLD_NOW | RTLD_NOLOAD);
  const link_map* map = nullptr;
  if (handle == nullptr || dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&map)) != 0) {
    throw Error(fmt::format("{} cannot be located", title));
  }
  const auto path = std::filesystem::path(map->l_name).replace_filename(part);
  if (dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL) == nullptr) {
    throw Error(fmt::format("a part of {} is missing ({}); install the whole of it", title,
                            dlerror()));  // NOLINT(concurrency-mt-unsafe): it is per thread
  }
}

}  // namespace

void load_library_parts() {
  for (const char* part :
       {"graph", "ops", "heuristic", "engines_precompiled", "engines_runtime_compiled"}) {
    load_part("cuDNN", fmt::format("libcudnn.so.{}", CUDNN_MAJOR),
              fmt::format("libcudnn_{}.so.{}", part, CUDNN_MAJOR));
  }
  TREADLE_CHECKED(cudnnOpsVersionCheck);
  int major = 0;
  int minor = 0;
  nvrtcVersion(&major, &minor);
  load_part("NVRTC", fmt::format("libnvrtc.so.{}", major),
            fmt::format("libnvrtc-builtins.so.{}.{}", major, minor));
}

}  // namespace treadle::cuda
