# shellcheck shell=bash disable=SC2154  # tools/install.sh and tools/dev set the other variables.
# `tools/dev check`: formats, lints and unit-tests only what has changed. Its build has no unity files and is not
# optimised, so an edit costs one small compile, and a missing #include shows.

# changed_files COMMIT: those that differ from it, and new ones.
changed_files() { (git diff --name-only --diff-filter=d "$1" && git ls-files --others --exclude-standard) | sort -u; }

# The folders of tests/ whose unit tests exercise a file.
test_folders_of() {
  local folder=${1#*/}
  folder=${folder%%/*}
  case $1 in
    src/base/*) echo os ;;
    src/store/*) echo cache ;;
    src/rewrite/* | tools/kpack/*) echo ops ;;
    src/adapter/* | src/driver/* | src/loader/* | src/prefetch/* | src/recipes/*) echo "$folder" api ;;
    include/* | tests/fake_driver/* | tests/helpers/*.?pp) echo api driver ;;
    src/*/* | tests/*/*.?pp) echo "$folder" ;;
  esac
}

# The names of the suites in those folders, for a regular expression.
suites_in() {
  local folder
  for folder in "$@"; do
    [[ ! -d tests/$folder ]] || find "tests/$folder" -name '*_test.cpp' -exec sed -En 's/^TEST(_[FP])?\((\w+),.*/\2/p' {} +
  done | sort -u | paste -sd '|'
}

# A header is linted as a part of its own source file, or else of one that includes it.
source_for() {
  if [[ $1 != *.hpp ]]; then
    echo "$1"
  elif [[ -f ${1%.hpp}.cpp ]]; then
    echo "${1%.hpp}.cpp"
  else
    grep -rlF --include='*.cpp' --exclude-dir=windows "${1##*/}\"" "${1%%/*}" | sed -n 1p
  fi
}

# check_scripts FILE...
check_scripts() {
  local python
  mapfile -t python < <(printf '%s\n' "$@" | grep '\.py$')
  if ((${#python[@]} > 0)); then
    "$python_tools/ruff" format --quiet "${python[@]}"
    lint_python "${python[@]}"
  fi
  if printf '%s\n' "$@" | grep -E '\.sh$|^tools/dev$|^\.ci/run$' >/dev/null; then lint_shell; fi
}

# What nvcc makes for the tests is copied from build/.
build_for_check() {
  if [[ ! -f build-check/build.ninja ]] || printf '%s\n' "$@" | grep '\.cuh\?$' >/dev/null; then build --target fixtures; fi
  [[ -f build-check/build.ninja ]] || cmake --preset check "-DCMAKE_CXX_COMPILER_LAUNCHER=$launcher"
  cmake --build --preset check
}

check() {
  local changed cpp linted file folders=() suites
  git rev-parse --verify --quiet "${1:-HEAD}^{commit}" >/dev/null || { echo "tools/dev check: '$1' is no commit" >&2 && exit 2; }
  mapfile -t changed < <(changed_files "${1:-HEAD}")
  mapfile -t cpp < <(printf '%s\n' "${changed[@]}" | grep -E '\.(c|h|cpp|hpp|cu|cuh)$' | grep -v ^tests/released/)
  install_linters
  check_scripts "${changed[@]}"
  if ((${#cpp[@]} > 0)); then
    "$clang_format" -i "${cpp[@]}"
    build_for_check "${cpp[@]}"
    # `tools/dev lint` has the files that this build does not compile.
    mapfile -t linted < <(for file in "${cpp[@]}"; do source_for "$file" || true; done |
      grep -E '^(src|tests|tools/kpack)/.*\.c(pp)?$' | grep -v windows | sort -u)
    if ((${#linted[@]} > 0)); then printf '%s\n' "${linted[@]}" | tidy build-check; fi
    for file in "${cpp[@]}"; do read -ra more <<<"$(test_folders_of "$file")" && folders+=("${more[@]}"); done
    suites=$(suites_in "${folders[@]}")
    [[ -z $suites ]] || ctest --preset check --parallel "$(nproc)" --progress -R "(^|/)($suites)\."
  fi
  echo "check: clean; changed files: ${#changed[@]}"
}
