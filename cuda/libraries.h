#pragma once

namespace treadle::cuda {

// cuDNN and NVRTC load further libraries by name when they first need them, and look neither beside
// themselves nor in pip's wheels. cuDNN may even end the process if one is not there. This loads
// all that we need. Throws Error that names the one that is missing.
void load_library_parts();

}  // namespace treadle::cuda
