# shellcheck shell=bash
# Installs what tools/dev needs: with apt where this user may, else from conda-forge into .deps.

deps=$PWD/.deps
conda_prefix=$deps/conda
venv=$deps/python
without_conda="If the dependencies are installed in some other way, set TREADLE_DEPS=none."

# What needs it, Debian's name, conda-forge's name. A dash: nothing more is needed there.
packages='
build   g++                 gxx=14
build   binutils            binutils
build   cmake               cmake
build   ninja-build         ninja
build   libcli11-dev        cli11
build   libeigen3-dev       eigen
build   libfmt-dev          fmt
build   libhwy-dev          libhwy
build   libisal-dev         isa-l
build   libprotobuf-dev     libprotobuf
build   libsnappy-dev       snappy
build   libtbb-dev          tbb-devel
build   libzip-dev          libzip
build   nlohmann-json3-dev  nlohmann_json
build   protobuf-compiler   -
build   zlib1g-dev          zlib
build   libbenchmark-dev    benchmark
build   libgmock-dev        gmock
build   libgtest-dev        gtest
test    gfortran            gfortran=14
test    pkgconf             pkg-config
test    zsh                 zsh
wheel   -                   sysroot_linux-64=2.28
python  python3-venv        python=3.12
python  python3-dev         -
lint    clang-format-19     clang-format=19
lint    clang-tidy-19       clang-tools=19
lint    git                 -
lint    -                   clang=19
fuzz    clang-19            clangxx=19
fuzz    libclang-rt-19-dev  compiler-rt=19
fuzz    llvm-19             llvm-tools=19
aarch64 g++-aarch64-linux-gnu  -
aarch64 qemu-user              -
aarch64 libbenchmark-dev:arm64 -
aarch64 libfmt-dev:arm64       -
aarch64 libgmock-dev:arm64     -
aarch64 libgtest-dev:arm64     -
aarch64 libhwy-dev:arm64       -
aarch64 libprotobuf-dev:arm64  -
aarch64 libsnappy-dev:arm64    -
aarch64 libtbb-dev:arm64       -
aarch64 libzip-dev:arm64       -
aarch64 zlib1g-dev:arm64       -
'

# packages_for COLUMN GROUP...
packages_for() {
  local column=$1 group
  shift
  for group; do
    awk -v group="$group" -v column="$column" '$1 == group && $column != "-" { print $column }' \
      <<<"$packages"
  done
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# sudo is tried only if it needs no password or the user is an administrator at a terminal: on a
# cluster, a refused attempt is reported.
may_use_apt() {
  ((EUID == 0)) && return
  command -v sudo >/dev/null || return
  [[ " $(id -nG) " =~ \ (sudo|admin|wheel)\  ]] && { [[ -t 0 ]] || sudo -n true 2>/dev/null; }
}

# A library may be there for another architecture alone.
is_installed() {
  local name=${1%:*} wanted
  wanted=$(dpkg --print-architecture)
  [[ $1 != *:* ]] || wanted=${1#*:}
  dpkg-query -W -f '${db:Status-Status} ${Architecture}\n' "$name" 2>/dev/null |
    grep -xE "installed ($wanted|all)" >/dev/null
}

# Fails, so that conda-forge is tried, unless all of the groups' packages are there afterwards.
provide_with_apt() {
  command -v apt-get >/dev/null || return
  local package missing=()
  for package in $(packages_for 2 "$@"); do
    is_installed "$package" || missing+=("$package")
  done
  if ((${#missing[@]})); then
    may_use_apt || return
    announce "Installing with apt: ${missing[*]}"
    if [[ ${missing[*]} == *:arm64* ]]; then as_root dpkg --add-architecture arm64; fi
    as_root apt-get update -qq || true # one unreachable source need not stop the others
    as_root env DEBIAN_FRONTEND=noninteractive \
      apt-get install -qq --no-install-recommends "${missing[@]}" || return
  fi
  # A distribution with an older CMake has older libraries too.
  [[ " $* " != *" build "* ]] ||
    dpkg --compare-versions "$(dpkg-query -W -f '${Version}' cmake)" ge 3.24
}

# Debian can install ISA-L for only one architecture at a time, so this one is unpacked aside.
provide_arm64_isal() {
  local folder=$deps/arm64 package
  [[ ! -e $folder/usr/lib/aarch64-linux-gnu/libisal.so ]] || return 0
  announce "Unpacking ISA-L for arm64 into .deps/arm64"
  mkdir -p "$folder"
  (cd "$folder" && apt-get download -qq libisal-dev:arm64 libisal2:arm64)
  for package in "$folder"/*.deb; do dpkg --extract "$package" "$folder"; done
}

# conda_install PREFIX PACKAGE...
conda_install() {
  local prefix=$1 record=$1/treadle-packages package missing=() conda verb=install
  for package in "${@:2}"; do
    grep -qsxF "$package" "$record" || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  conda=$(type -P micromamba mamba conda | head -n 1) || true
  conda=${conda:-${MAMBA_EXE:-${CONDA_EXE:-}}}
  [[ $conda ]] || die "this needs packages from conda-forge, and micromamba, mamba and conda were
not found. Install one of them, which needs no root, or load your cluster's module for it.
$without_conda"
  [[ -f $record ]] || { verb=create && rm -rf "$prefix"; }
  announce "Installing from conda-forge into .deps/${prefix##*/}: ${missing[*]}"
  # With --quiet, micromamba keeps its errors to itself too.
  "$conda" "$verb" --yes --prefix "$prefix" --override-channels --channel conda-forge \
    "${missing[@]}" >/dev/null || die "conda-forge could not provide the dependencies."
  printf '%s\n' "${missing[@]}" >>"$record"
}

# provide_with_conda PREFIX GROUP...
provide_with_conda() {
  local prefix=$1 wanted
  mapfile -t wanted < <(packages_for 3 "${@:2}")
  conda_install "$prefix" "${wanted[@]}"
  export PATH=$prefix/bin:$PATH CMAKE_PREFIX_PATH=$prefix CXX=$prefix/bin/g++
  export CPLUS_INCLUDE_PATH=$prefix/include # this g++ looks there anyway, but not clang-tidy
}

# provide_wheel_python VERSION: sets $python to one that the module can be built for.
provide_wheel_python() {
  local prefix=$deps/python$1 wanted
  conda_install "$prefix" "python=$1" pip
  python=$prefix/bin/python
  mapfile -t wanted < <(grep -E '^(nanobind|numpy)==' tools/requirements.txt)
  "$python" -m pip install --quiet --root-user-action=ignore "${wanted[@]}"
}

# provide_environment FOLDER REQUIREMENTS: a virtual environment, made anew when the list changes.
provide_environment() {
  if ! cmp -s "$2" "$1/requirements.txt"; then
    announce "Installing $2 into .deps/${1##*/}"
    python3 -m venv --clear "$1"
    "$1/bin/python" -m pip install --quiet --requirement "$2"
    cp "$2" "$1/requirements.txt"
  fi
}

provide_python_tools() {
  provide_environment "$venv" tools/requirements.txt
  export PATH=$venv/bin:$PATH
}

# provide GROUP...: installs what is missing, puts it on the PATH, and sets $provider.
provide() {
  provider=${TREADLE_DEPS:-}
  if [[ ! $provider ]]; then
    # One build cannot mix the two, so a checkout that has begun with conda-forge stays with it.
    if [[ ! -d $conda_prefix ]] && provide_with_apt "$@"; then provider=apt; else provider=conda; fi
  fi
  case $provider in
    apt) provide_with_apt "$@" || die "apt could not provide the dependencies." ;;
    conda) provide_with_conda "$conda_prefix" "$@" ;;
    none) ;;
    *) die "TREADLE_DEPS is '$provider'; it must be apt, conda or none." ;;
  esac
  if [[ " $* " == *" python "* ]]; then provide_python_tools; fi
}
