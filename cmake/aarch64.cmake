# A toolchain file: Debian's cross compiler and arm64 packages, with qemu-user to run what is built.

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_CXX_COMPILER aarch64-linux-gnu-g++)
list(APPEND CMAKE_PREFIX_PATH ${CMAKE_CURRENT_LIST_DIR}/../.deps/arm64/usr) # tools/dev puts ISA-L there
# The plainest ARMv8, so that an instruction of a later version is a fault.
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -cpu cortex-a72)
