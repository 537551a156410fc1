# shellcheck shell=bash disable=SC2154  # tools/install.sh sets the other variables.
# `tools/dev release`: archives and wheels for Linux that need only glibc 2.28, and for Windows. It takes an x86-64 Debian 12, whose static
# libraries still link with that glibc, and micromamba.

release_deps=$deps/release
# With the packages that hold their licences.
release_packages=(libzstd-dev libzstd1 liblz4-dev liblz4-1 libxxhash-dev libxxhash0 libspdlog-dev libfmt-dev libcli11-dev
  nlohmann-json3-dev libiberty-dev libarchive-dev nettle-dev libnettle8 zlib1g-dev libbz2-dev libbz2-1.0 liblzma-dev
  libssl-dev libhiredis-dev)

install_release_tools() {
  install_packages has_program:cmake:cmake has_program:ninja:ninja-build has_program:qemu-aarch64:qemu-user \
    has_program:patchelf:patchelf
  has_file "$release_deps/compilers/bin/aarch64-conda-linux-gnu-g++" || micromamba create -y -q -p "$release_deps/compilers" \
    -c conda-forge {gxx_impl_linux-{64,aarch64}=14,sysroot_linux-{64,aarch64}=2.28}
  # As they come, they have every binary look for libraries in this folder.
  sed -i 's/%{!static:-rpath [^}]*}//' "$release_deps"/compilers/lib/gcc/*/*/specs
  # One that runs on the old glibc too.
  has_file "$release_deps/python/bin/python" || micromamba create -y -q -p "$release_deps/python" -c conda-forge python=3.10 pip
}

install_release_libraries() {
  local arch=$1 root=$release_deps/$1 debian=${1/x86_64/amd64}
  unpack_packages "release/$arch" "" "${debian/aarch64/arm64}" "${release_packages[@]}"
  find "$root/usr/lib" -name '*.so' -delete
  # nvJitLink is for the double of the driver, and is not shipped.
  has_file "$root/nvidia/cu13/lib/libnvJitLink.so.13" || pip --no-deps --only-binary=:all: --upgrade --target "$root" \
    --platform "manylinux2014_$arch" --platform "manylinux2010_$arch" nvidia-{nvptxcompiler,nvjitlink}"==$cuda_version" \
    nvidia-cuda-runtime==13.0.96
  ! has_file "$root/usr/lib/libcurl.a" || return 0
  local build=build-release/curl-$arch tools=$release_deps/compilers/bin/$arch-conda-linux-gnu
  mkdir -p "$build"
  "$tools-gcc" -O2 -fPIC -c tools/release/arc4random.c -o "$build/arc4random.o"
  "$tools-ar" rs "$root/usr/lib/$arch-linux-gnu/libarchive.a" "$build/arc4random.o"
  # Debian's source has its security fixes. Its binary would bring a dozen more libraries, some only as shared ones.
  unpack_source release/curl curl
  cmake -S "$release_deps/curl" -B "$build" -G Ninja --log-level=ERROR -Wno-dev --toolchain "$PWD/cmake/release.cmake" \
    -DCMAKE_BUILD_TYPE=MinSizeRel -DCMAKE_POSITION_INDEPENDENT_CODE=ON -DHTTP_ONLY=ON -DCURL_USE_OPENSSL=ON \
    -DCURL_CA_{BUNDLE,PATH}=none -D{BUILD_SHARED_LIBS,BUILD_CURL_EXE,BUILD_TESTING,ENABLE_MANUAL}=OFF \
    -D{CURL_ZLIB,CURL_USE_LIBSSH2,CURL_USE_LIBPSL,USE_LIBIDN2}=OFF >/dev/null
  cmake --build "$build" >/dev/null
  cp -r "$release_deps/curl/include/curl" "$root/usr/include/"
  cp "$build/lib/libcurl.a" "$root/usr/lib/"
}

collect_notices() {
  local root=$release_deps/$1 notices=$2 package
  rm -rf "$notices"
  mkdir -p "$notices"
  for package in "${release_packages[@]}"; do
    if [[ $package == *-dev ]]; then cp "$root/usr/share/doc/$package/copyright" "$notices/${package%-dev}.txt"; fi
  done
  cp "$release_deps/curl/COPYING" "$notices/libcurl.txt"
  find "$root"/nvidia_nvptxcompiler-*.dist-info -iname 'license*' -type f -exec cp {} "$notices/nvptxcompiler.txt" \;
  cp "$(find "$release_deps/compilers/share/licenses" -name RUNTIME.LIBRARY.EXCEPTION -print -quit)" "$notices/gcc-runtime.txt"
  # Debian's notices refer to these by name.
  cp /usr/share/common-licenses/{Apache-2.0,GPL-2,GPL-3,LGPL-2.1,LGPL-3} "$notices/"
}

project_version() { sed -n 's/^project(kpack VERSION \([0-9.]*\).*/\1/p' CMakeLists.txt; }

# build_wheel BUILD PLATFORM TOOLCHAIN PIP_ARGUMENT...: into BUILD-wheel, with the notices in BUILD-notices.
build_wheel() {
  local build=$1
  rm -rf "$build-wheel" "$build-archive"
  PYTHONPATH=$release_deps/packaging _PYTHON_HOST_PLATFORM=$2 "$python_tools/pip" wheel . --quiet \
    --disable-pip-version-check --no-deps --no-build-isolation --wheel-dir "$build-wheel" "-Cbuild-dir=$build" \
    "-Ccmake.define.KPACK_NOTICES=$build-notices" "-Ccmake.define.CMAKE_TOOLCHAIN_FILE=$PWD/$3" \
    -Ccmake.define.CMAKE_CXX_FLAGS_RELEASE="-O2 -DNDEBUG" "${@:4}"
}

# The archive is installed from the wheel's build.
build_release() {
  local arch=$1 build=$PWD/build-release/$1
  export KPACK_RELEASE_ARCH=$arch
  install_release_tools
  install_release_libraries "$arch"
  collect_notices "$arch" "$build-notices"
  build_wheel "$build" "linux-$arch" cmake/release.cmake -Ccmake.define.KPACK_SELF_CONTAINED=ON
  # auditwheel takes a platform's name only for this machine's processor. For another it finds the oldest that fits.
  local platform=auto
  [[ $arch != "$(uname -m)" ]] || platform=manylinux_2_28_$arch
  PYTHONPATH=$release_deps/packaging "$python_tools/python" -m auditwheel repair --plat "$platform" --only-plat \
    --wheel-dir dist "$build-wheel"/*.whl
  ls dist/*"-manylinux_2_28_$arch.whl" >/dev/null

  local name
  name=kpack-$(project_version)-linux-$arch
  cmake --install "$build" --prefix "$build-archive/$name" >/dev/null
  ln -sf libkpack.so.1 "$build-archive/$name/lib/libkpack.so"
  tar -czf "dist/$name.tar.gz" --owner=0 --group=0 --sort=name -C "$build-archive" "$name"
}

check_linux_release() {
  if [[ $* == *x86_64* ]]; then cmake --build build-release/x86_64 --target release_checks >/dev/null; fi
  install_servers "build-release/$1"
  TEST_BUILD_DIR=$PWD/build-release/x86_64 CUDACXX='' PYTHONPATH=$PWD/tests/helpers:$PWD/tools/bench \
    python3 -B -m unittest discover --verbose --start-directory tests/release --pattern 'check_*.py'
}

release() {
  (($# > 0)) || set -- x86_64 aarch64 windows
  if ! has_program micromamba; then
    echo "tools/dev release takes compilers and Python from conda-forge. Install micromamba and run it again." >&2
    exit 1
  fi
  install_aside release/packaging scikit-build-core==0.11.6 auditwheel==6.4.2
  rm -rf dist
  mkdir dist
  local system archs=()
  for system in "$@"; do
    if [[ $system == windows ]]; then
      build_windows_release
      check_windows_release
    else
      build_release "$system"
      archs+=("$system")
    fi
  done
  ((${#archs[@]} == 0)) || check_linux_release "${archs[@]}"
  ls dist/*
}
