# shellcheck shell=bash
# What tools/dev installs: system packages through apt, and NVIDIA's wheels and Python tools into .deps.
# Each thing is looked for first, however it may have been installed.

cuda_version=13.0.88
toolkit_wheels=("nvidia-cuda-nvcc==$cuda_version" "nvidia-nvvm==$cuda_version" "nvidia-cuda-crt==$cuda_version"
  "nvidia-cuda-nvrtc==$cuda_version" "nvidia-nvjitlink==$cuda_version" nvidia-cuda-runtime==13.0.96 nvidia-cuda-cccl==13.0.85)
python_tool_versions=(ruff==0.17.8 mypy==2.5.0)
apt_patience=600             # Seconds to wait while another program holds one of apt's locks.
llvm_versions=(22 21 20 19) # The newest that the system offers. Older ones format differently.

deps=$PWD/.deps
wheel_root=$deps/cuda/nvidia/cu13
python_tools=$deps/python/bin

has_program() { command -v "$1" >/dev/null; }

has_header() { echo "#if !__has_include(<$1>)
#error
#endif" | c++ -E -x c++ -I "$deps/include" - >/dev/null 2>&1; }

apt_get() {
  local sudo=()
  if ((EUID != 0)); then sudo=(sudo); fi
  "${sudo[@]}" env LC_ALL=C DEBIAN_FRONTEND=noninteractive apt-get -qq "-oDPkg::Lock::Timeout=$apt_patience" "$@"
}

update_package_lists() {
  [[ -z ${lists_updated:-} ]] || return 0
  if ! has_program apt-get; then
    echo "tools/dev installs packages only on Debian and Ubuntu. Install these and run it again: $*" >&2
    exit 1
  fi
  # Unlike an install, an update does not wait for its lock by itself.
  local said deadline=$((SECONDS + apt_patience))
  until said=$(apt_get update 2>&1); do
    if [[ $said != *"Could not get lock"* ]] || ((SECONDS > deadline)); then echo "$said" >&2 && exit 1; fi
    echo "Waiting for another program that is using apt" >&2
    sleep 5
  done
  lists_updated=1
}

# Each argument is CHECK:THING:PACKAGE.
install_packages() {
  local missing=() need check thing package
  for need in "$@"; do
    IFS=: read -r check thing package <<<"$need"
    "$check" "$thing" || missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  echo "Installing ${missing[*]}"
  update_package_lists "${missing[@]}"
  apt_get install -y --no-install-recommends "${missing[@]}" >/dev/null
}

has_file() { [[ -e $1 ]]; }

has_python_module() { python3 -c "import $1" 2>/dev/null; }

pip() {
  if [[ ! -x $python_tools/pip ]]; then
    install_packages has_python_module:ensurepip:python3-venv
    python3 -m venv --clear "$deps/python"
  fi
  "$python_tools/pip" install --quiet --disable-pip-version-check "$@"
}

# Unpacked aside and then merged, so that an interrupted download leaves nothing that looks complete.
install_wheels() {
  echo "Installing $* into .deps"
  rm -rf "$deps/incoming"
  pip --no-deps --target "$deps/incoming" "$@"
  mkdir -p "$deps/cuda"
  cp -alf "$deps/incoming/nvidia" "$deps/cuda/"
  rm -rf "$deps/incoming"
}

find_nvcc() {
  local nvcc
  for nvcc in "$wheel_root/bin/nvcc" "${CUDA_HOME:-}/bin/nvcc" "$(command -v nvcc)" /usr/local/cuda/bin/nvcc; do
    if [[ -x $nvcc ]]; then realpath "$nvcc" && return; fi
  done
}

# An installed CUDA 13 is used if it has nvJitLink, and either nvPTXCompiler or PTX that the pinned one can read.
install_cuda() {
  local nvcc version=""
  nvcc=$(find_nvcc)
  if [[ -n $nvcc ]]; then version=$("$nvcc" --version | sed -n 's/.*release \([0-9.]*\),.*/\1/p'); fi
  local libraries="${nvcc%/bin/nvcc}/lib*"
  compgen -G "$libraries/libnvJitLink.so.13" >/dev/null || version=""
  if [[ $version == 13.* ]] && compgen -G "$libraries/libnvptxcompiler_static.a" >/dev/null; then return; fi
  [[ $version == "${cuda_version%.*}" ]] || install_wheels "${toolkit_wheels[@]}"
  has_file "$wheel_root/lib/libnvptxcompiler_static.a" || install_wheels "nvidia-nvptxcompiler==$cuda_version"
}

install_build_tools() {
  install_packages has_program:c++:g++ has_program:cmake:cmake has_program:ninja:ninja-build has_program:python3:python3 \
    has_program:make:make has_program:git:git has_program:pkg-config:pkg-config has_python_module:ensurepip:python3-venv \
    has_python_module:pip:python3-pip
  install_packages has_header:zstd.h:libzstd-dev has_header:lz4.h:liblz4-dev has_header:xxhash.h:libxxhash-dev \
    has_header:spdlog/spdlog.h:libspdlog-dev has_header:CLI/CLI.hpp:libcli11-dev \
    has_header:nlohmann/json.hpp:nlohmann-json3-dev has_header:gtest/gtest.h:libgtest-dev \
    has_header:gmock/gmock.h:libgmock-dev has_header:benchmark/benchmark.h:libbenchmark-dev \
    has_header:libiberty/demangle.h:libiberty-dev has_header:archive.h:libarchive-dev \
    has_header:nettle/sha2.h:nettle-dev has_header:zlib.h:zlib1g-dev has_header:bzlib.h:libbz2-dev \
    has_header:lzma.h:liblzma-dev has_file:/usr/share/i18n/locales/de_DE:locales
  install_remote_libraries
  install_cuda
}

choose_llvm() {
  local version
  for version in "${llvm_versions[@]}"; do
    if has_program "clang-tidy-$version" && has_program "clang-format-$version"; then llvm=$version && return; fi
  done
  update_package_lists "clang-tidy-${llvm_versions[0]} clang-format-${llvm_versions[0]}"
  for version in "${llvm_versions[@]}"; do
    if apt-cache show "clang-tidy-$version" 2>/dev/null | grep '^Package:' >/dev/null; then llvm=$version && return; fi
  done
  echo "The linters need LLVM ${llvm_versions[-1]} or later, which this system does not offer." >&2
  exit 1
}

install_linters() {
  choose_llvm
  clang_format=clang-format-$llvm
  clang_tidy=clang-tidy-$llvm
  install_packages "has_program:$clang_format:$clang_format" "has_program:$clang_tidy:$clang_tidy" \
    has_program:shellcheck:shellcheck
  [[ -x $python_tools/ruff && -x $python_tools/mypy ]] || pip "${python_tool_versions[@]}"
}

has_package() { dpkg -s "$1" >/dev/null 2>&1; }

install_sanitizers() {
  choose_llvm
  install_packages "has_program:clang++-$llvm:clang-$llvm" "has_package:libclang-rt-$llvm-dev:libclang-rt-$llvm-dev" \
    "has_program:llvm-symbolizer-$llvm:llvm-$llvm"
}

# unpack_packages FOLDER SOURCE ARCHITECTURE PACKAGE...: into .deps, so that the system gains no source or architecture.
# An empty SOURCE stands for the system's own.
unpack_packages() {
  local folder=$deps/$1 source=$2 incoming=$deps/incoming deb
  local options=(-qq "-oAPT::Architecture=$3" "-oAPT::Architectures=$3" "-oDir::State::Lists=$incoming/lists"
    -oDir::State::status=/dev/null "-oDir::Cache=$incoming" -oAPT::Sandbox::User=root)
  shift 3
  [[ ! -d $folder ]] || return 0
  rm -rf "$incoming"
  mkdir -p "$incoming/lists/partial"
  if [[ -n $source ]]; then
    echo "$source" >"$incoming/sources.list"
    options+=("-oDir::Etc::SourceList=$incoming/sources.list" -oDir::Etc::SourceParts=/dev/null)
  fi
  apt-get "${options[@]}" update
  (cd "$incoming" && apt-get "${options[@]}" download "$@")
  for deb in "$incoming"/*.deb; do dpkg -x "$deb" "$incoming/root"; done
  mkdir -p "${folder%/*}"
  mv "$incoming/root" "$folder"
  rm -rf "$incoming"
}

# unpack_source FOLDER PACKAGE [RELEASE]: a source package of Debian's, with its patches, into .deps. Without a RELEASE
# it is the system's own.
unpack_source() {
  local folder=$deps/$1 incoming=$deps/incoming
  [[ ! -d $folder ]] || return 0
  install_packages has_program:dpkg-source:dpkg-dev
  local index=$deps/source-index/${3:-own}
  local options=(-qq "-oDir::State::Lists=$index/lists" "-oDir::Cache=$index" -oAPT::Sandbox::User=root
    "-oDir::Etc::SourceList=$index/sources.list" -oDir::Etc::SourceParts=/dev/null)
  if [[ ${updated_index:-} != "$index" ]]; then
    update_package_lists "the source of $2"
    mkdir -p "$index/lists/partial"
    # shellcheck disable=SC2016  # The names are apt's.
    apt-get indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' 'Origin: Debian' | sort -u >"$index/sources.list"
    [[ -z ${3:-} ]] || sed -Ei "s/ [a-z]+(-[a-z]+)? main$/ $3\\1 main/" "$index/sources.list"
    apt-get "${options[@]}" update
    updated_index=$index
  fi
  # A mirror may have the source of a package's first version only.
  local version
  for version in $(apt-cache "${options[@]}" showsrc --only-source "$2" | sed -n 's/^Version: //p' | sort -Vru); do
    rm -rf "$incoming"
    mkdir -p "$incoming" "${folder%/*}"
    if (cd "$incoming" && apt-get "${options[@]}" source "$2=$version" >/dev/null 2>&1); then
      mv "$incoming"/*/ "$folder"
      rm -rf "$incoming"
      return
    fi
    echo "The source of $2 $version cannot be fetched. An older one, if there is any, lacks its fixes." >&2
  done
  exit 1
}

install_arm_tools() {
  install_packages has_program:aarch64-linux-gnu-g++:g++-aarch64-linux-gnu has_program:qemu-aarch64:qemu-user
  unpack_packages arm64 "" arm64 libzstd-dev liblz4-dev libiberty-dev libgtest-dev libgmock-dev
}

# NVIDIA's wheels for CUDA 11 have no nvcc. Debian 12 has it in non-free.
install_cuda_11() {
  install_packages has_program:g++-11:g++-11
  local mirror
  # shellcheck disable=SC2016  # The name is apt's.
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Codename: bookworm' | sed -n 1p)
  unpack_packages cuda11 "deb $mirror bookworm main non-free" "$(dpkg --print-architecture)" nvidia-cuda-toolkit \
    nvidia-cuda-dev libcudart11.0 libcub-dev libthrust-dev libcu++-dev
}

# Each set of wheels gets a folder of its own in .deps, which appears only once it is complete.
install_aside() {
  local folder=$deps/$1
  shift
  [[ ! -d $folder ]] || return 0
  echo "Installing $* into .deps"
  rm -rf "$deps/incoming"
  pip --target "$deps/incoming" "$@"
  mkdir -p "${folder%/*}"
  mv "$deps/incoming" "$folder"
}

install_other_compilers() {
  install_aside cuda12 nvidia-cuda-nvcc-cu12==12.9.86 nvidia-nvjitlink-cu12==12.9.86
  install_aside nvrtc11 nvidia-cuda-nvrtc-cu11==11.8.89
}

install_shell_tools() { install_packages has_program:zsh:zsh has_program:groff:groff-base; }

install_oracle() {
  install_aside oracle nvidia-cuda-nvdisasm==13.5.76 pyelftools==0.33
  install_aside cuobjdump nvidia-cuda-cuobjdump==13.5.76
}

# Without the preloader, a process's heap may by chance lie at addresses that Wine needs, and it then fails to start.
install_wine() { install_packages has_program:wine:wine has_package:wine64:wine64 has_package:wine64-preloader:wine64-preloader; }

install_toolchains() {
  install_packages has_program:aarch64-linux-gnu-g++:g++-aarch64-linux-gnu has_program:qemu-aarch64:qemu-user \
    has_program:x86_64-w64-mingw32-gcc:gcc-mingw-w64-x86-64-win32 \
    has_program:ld.lld:lld has_program:llvm-strip:llvm has_program:patchelf:patchelf
  install_wine
}

install_producers() {
  choose_llvm
  install_packages "has_program:clang++-$llvm:clang-$llvm"
  install_aside producers/cuda11 nvidia-cuda-nvrtc-cu11==11.8.89
  install_aside producers/cuda12 nvidia-cuda-nvrtc-cu12==12.9.86
  install_aside producers/cuda13 'nvidia-cuda-nvcc==13.5.*' 'nvidia-cuda-cccl==13.*'
  install_aside producers/python 'numba-cuda[cu12]' triton setuptools
}

# The plug-in is optional, so a machine that cannot install its libraries builds without it.
install_remote_libraries() {
  (install_packages has_header:hiredis/hiredis.h:libhiredis-dev has_header:curl/curl.h:libcurl4-openssl-dev \
    has_header:openssl/evp.h:libssl-dev) || echo "Building without the plug-in for KPACK_REMOTE."
}

# Into .deps, since installing the servers' own packages would start them as services.
# shellcheck disable=SC2120  # The build folder is optional.
install_servers() {
  has_file "${1:-build}/lib/libkpack_remote.so" || return 0
  local bin=$deps/servers/bin
  mkdir -p "$bin"
  install_packages has_program:redis-check-rdb:redis-tools has_program:openssl:openssl
  ln -sf "$(command -v redis-check-rdb)" "$bin/redis-server" # One program, which goes by its name.
  if ! has_file "$bin/nginx"; then
    update_package_lists nginx
    (cd "$deps/servers" && apt-get -qq -oAPT::Sandbox::User=root download nginx && dpkg -x nginx_*.deb nginx && rm nginx_*.deb)
    ln -sf ../nginx/usr/sbin/nginx "$bin/nginx"
  fi
  if ! has_file "$bin/weed" && has_program micromamba; then
    micromamba create -y -q -p "$deps/servers/seaweedfs" -c conda-forge --no-deps seaweedfs=4.18
    ln -sf ../seaweedfs/bin/weed "$bin/weed"
  fi
}

install_test_tools() {
  install_servers
  install_oracle
  install_other_compilers
  install_shell_tools
}
