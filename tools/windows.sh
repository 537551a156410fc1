# shellcheck shell=bash disable=SC2154  # tools/install.sh sets the other variables.
# `tools/dev windows`: a cross-build with MinGW-w64, and its tests under Wine. It takes an x86-64 Debian.

windows_deps=$deps/windows
# Headers alone are used of these. Windows has no <elf.h>, and musl's needs no other header of its own.
windows_packages=(libxxhash-dev libxxhash0 libspdlog-dev libfmt-dev libcli11-dev nlohmann-json3-dev musl-dev musl)

# build_for_windows NAME SOURCE CMAKE_ARGUMENT...: installs a CMake project into .deps/windows/root, once. The
# variables `target` and `component` choose a part of it.
build_for_windows() {
  local build=$windows_deps/build/$1 source=$2
  shift 2
  ! has_file "$build/installed" || return 0
  echo "Building ${build##*/} for Windows"
  cmake -S "$source" -B "$build" -G Ninja --log-level=ERROR -Wno-dev --toolchain "$PWD/cmake/windows.cmake" \
    -DCMAKE_BUILD_TYPE=Release -DCMAKE_C_FLAGS_RELEASE="-O2 -DNDEBUG -w -ffile-prefix-map=$windows_deps=." \
    "-DCMAKE_INSTALL_PREFIX=$windows_deps/root" "$@" >/dev/null
  cmake --build "$build" --target "${target:-all}" >/dev/null
  cmake --install "$build" ${component:+--component "$component"} >/dev/null
  touch "$build/installed"
}

install_windows_libraries() {
  choose_llvm
  install_packages has_program:x86_64-w64-mingw32-g++-posix:g++-mingw-w64-x86-64-posix \
    "has_program:clang++-$llvm:clang-$llvm" "has_program:ld.lld-$llvm:lld-$llvm" \
    has_program:llvm-ar:llvm has_file:/usr/src/googletest:googletest
  install_wine
  unpack_packages windows/packages "" amd64 "${windows_packages[@]}"
  mkdir -p "$windows_deps/root/include"
  cp -u "$windows_deps/packages/usr/include/x86_64-linux-musl/elf.h" "$windows_deps/root/include/"
  install_aside windows/cuda --no-deps --only-binary=:all: --platform win_amd64 "nvidia-cuda-nvcc==$cuda_version" \
    "nvidia-nvjitlink==$cuda_version" nvidia-cuda-runtime==13.0.96
  local name
  for name in libzstd lz4 bzip2 libiberty; do unpack_source "windows/source/$name" "$name"; done
  build_for_windows libraries tools/windows/libraries "-DSOURCES=$windows_deps/source"
}

install_windows_archives() {
  install_packages has_package:libz-mingw-w64-dev:libz-mingw-w64-dev has_program:m4:m4
  local name
  for name in xz-utils nettle libarchive; do unpack_source "windows/source/$name" "$name"; done
  target=liblzma component=liblzma_Development build_for_windows xz "$windows_deps/source/xz-utils" -DBUILD_SHARED_LIBS=OFF -DBUILD_TESTING=OFF
  if ! has_file "$windows_deps/root/lib/libnettle.a"; then
    echo "Building nettle for Windows"
    mkdir -p "$windows_deps/build/nettle"
    (cd "$windows_deps/build/nettle" && ../../source/nettle/configure --host=x86_64-w64-mingw32 "--prefix=$windows_deps/root" \
      "--libdir=$windows_deps/root/lib" CC=x86_64-w64-mingw32-gcc-posix CFLAGS="-O2 -w" \
      --disable-{shared,assembler,public-key,documentation,openssl} && make -j "$(nproc)" install-headers install-static) >/dev/null
  fi
  build_for_windows libarchive "$windows_deps/source/libarchive" -DZLIB_LIBRARY=/usr/x86_64-w64-mingw32/lib/libz.a \
    -DENABLE_{OPENSSL,NETTLE,LIBB2,LZ4,LIBXML2,EXPAT,PCREPOSIX,ICONV,CNG,TAR,CPIO,CAT,TEST,WERROR}=OFF
  cp -u "$windows_deps/root/lib/libarchive_static.a" "$windows_deps/root/lib/libarchive.a"
}

# What the remote plug-in links. Neither OpenSSL nor libcurl may read a configuration or a module: on Windows, other users
# can often write to the folders where they would look.
install_windows_network() {
  local name source=$windows_deps/source
  for name in openssl curl; do unpack_source "windows/source/$name" "$name"; done
  unpack_source windows/source/hiredis hiredis trixie # Older ones do not build for Windows.
  if ! has_file "$windows_deps/root/lib/pkgconfig/openssl.pc"; then
    echo "Building openssl for Windows"
    mkdir -p "$windows_deps/build/openssl"
    (cd "$windows_deps/build/openssl" && "$source/openssl/Configure" mingw64 "--prefix=$windows_deps/root" --libdir=lib \
      --cross-compile-prefix=x86_64-w64-mingw32- CC=gcc-posix CFLAGS="-O1 -w" \
      no-{shared,dso,module,engine,autoload-config,tests,legacy,cmp,cms,ts,ct,srp,dtls,comp,sm2,sm3,sm4,aria,camellia} &&
      make -j "$(nproc)" install_dev {OPENSSL,ENGINES,MODULES}DIR=C:/Windows/none) >/dev/null
  fi
  # Its own test for FIONBIO passes a pointer of the wrong type, which Clang refuses.
  build_for_windows curl "$source/curl" -D{HTTP_ONLY,CURL_USE_OPENSSL,CURL_DISABLE_OPENSSL_AUTO_LOAD_CONFIG}=ON \
    -DCURL_CA_{BUNDLE,PATH}=none -D{BUILD_SHARED_LIBS,BUILD_CURL_EXE,BUILD_TESTING,ENABLE_MANUAL}=OFF \
    -D{CURL_ZLIB,CURL_USE_LIBSSH2,CURL_USE_LIBPSL,USE_LIBIDN2}=OFF -DHAVE_IOCTLSOCKET_FIONBIO=1
  build_for_windows hiredis "$source/hiredis" -DBUILD_SHARED_LIBS=OFF -DDISABLE_TESTS=ON
}

install_dotnet() {
  has_file "$windows_deps/dotnet/dotnet/dotnet.exe" ||
    micromamba create -y -q -p "$windows_deps/dotnet" -c conda-forge --platform win-64 --no-deps dotnet-runtime=8.0.6
  local json=libmono-system-runtime-serialization4.0-cil
  install_packages has_program:mcs:mono-mcs "has_package:$json:$json"
}

# configure_windows LIBRARY_ONLY
configure_windows() {
  cmake --preset windows --log-level=WARNING "-DCMAKE_CXX_COMPILER_LAUNCHER=$launcher" "-DKPACK_LIBRARY_ONLY=$1"
}

# The files that only Windows has. The others are linted as Linux builds them.
lint_windows() {
  install_windows_libraries
  configure_windows ON >/dev/null
  "$clang_tidy" --quiet --config-file=.clang-tidy -p build/windows build/windows/tests/windows/CMakeFiles/linted.dir/Unity/*.cxx
}

windows() {
  build
  install_oracle
  install_windows_libraries
  if [[ ${1:-} == --core ]]; then
    shift
    configure_windows ON
  else
    install_windows_archives
    install_windows_network
    install_servers
    install_dotnet
    configure_windows OFF
  fi
  cmake --build --preset windows
  ctest --preset windows --parallel "$(nproc)" "$@"
}

collect_windows_notices() {
  local notices=$1 name
  rm -rf "$notices"
  mkdir -p "$notices"
  for name in "${windows_packages[@]}"; do
    if [[ $name == *-dev ]]; then cp "$windows_deps/packages/usr/share/doc/$name/copyright" "$notices/${name%-dev}.txt"; fi
  done
  for name in "$windows_deps"/source/*; do cp "$name/debian/copyright" "$notices/${name##*/}.txt"; done
  cp /usr/share/doc/libz-mingw-w64-dev/copyright "$notices/zlib.txt"
  cp /usr/share/doc/mingw-w64-common/copyright "$notices/mingw-w64.txt"
  cp /usr/share/doc/gcc-mingw-w64-base/copyright "$notices/gcc-runtime.txt"
  cp /usr/share/common-licenses/{Apache-2.0,GPL-2,GPL-3,LGPL-2.1,LGPL-3} "$notices/"
}

# The zip is installed from the wheel's build.
build_windows_release() {
  local build=$PWD/build-release/windows name
  name=kpack-$(project_version)-windows-x86_64
  install_windows_libraries
  install_windows_archives
  install_windows_network
  collect_windows_notices "$build-notices"
  build_wheel "$build" win-amd64 cmake/windows.cmake
  cp "$build-wheel"/*-win_amd64.whl dist/
  cmake --install "$build" --prefix "$build-archive/$name" >/dev/null
  cmake -E chdir "$build-archive" cmake -E tar cf "$PWD/dist/$name.zip" --format=zip "$name"
}

check_windows_release() {
  has_file "$windows_deps/python/python.exe" ||
    micromamba create -y -q -p "$windows_deps/python" -c conda-forge --platform win-64 python=3.10
  rm -rf "$windows_deps/python/lib" # Windows would have merged it with Lib, and Wine may take it for that.
  TEST_RELEASE=1 windows --tests-regex Release
}
