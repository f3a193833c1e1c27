# shellcheck shell=bash
# What the scripts in tools/ and .ci/ share. Everything here prints to stderr, so that stdout stays the program's.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
builds=${WEFT_BUILD_DIR:-$root/build}
# shellcheck disable=SC2034 # for the scripts that source this one
cache=${XDG_CACHE_HOME:-$HOME/.cache}/weft

build_packages=(g++ cmake ninja-build ccache libboost-dev)
# shellcheck disable=SC2034
example_packages=("${build_packages[@]}" libcli11-dev zlib1g-dev libstb-dev nlohmann-json3-dev libutf8proc-dev
  libcurl4-openssl-dev libeigen3-dev)
mpi_packages=(libopenmpi-dev openmpi-bin)

say() { printf '%s\n' "$*" >&2; }
die() {
  say "$*"
  exit 1
}

# Prints the comment at the top of the calling script.
usage() { sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0"; }

# How many compilers to run at once: one a core, while each can have 2 GB.
job_count() {
  local cores fit
  cores=$(nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)
  fit=$(awk '/^MemAvailable/ { print int($2 / 2e6) }' /proc/meminfo 2>/dev/null || true)
  if [[ -n $fit ]] && ((fit < cores)); then cores=$((fit > 0 ? fit : 1)); fi
  echo "${CMAKE_BUILD_PARALLEL_LEVEL:-$cores}"
}

# Installs those of the given Debian packages that are missing. Fails where it cannot.
install_packages() {
  command -v apt-get >/dev/null || return 1
  local package missing=() as_root=(env DEBIAN_FRONTEND=noninteractive)
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  say "Installing ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
  "${as_root[@]}" apt-get update -qq >&2 || true # one dead source need not stop the others
  "${as_root[@]}" apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=120 "${missing[@]}" >&2
}

# The tests run the GPU's kernels on Thrust's host back end. A CUDA toolkit has Thrust already.
test_packages=("${example_packages[@]}" "${mpi_packages[@]}" catch2 libdlpack-dev)
thrust_dir=/usr/include
for candidate in /usr/local/cuda/include{,/cccl}; do
  [[ ! -f $candidate/thrust/version.h ]] || thrust_dir=$candidate
done
[[ $thrust_dir != /usr/include ]] || test_packages+=(libthrust-dev)

# Unless CUDAARCHS is set, has nvcc compile for just the GPUs of this machine, if it has any.
build_for_local_gpus() {
  local found
  found=$(nvidia-smi --query-gpu=compute_cap --format=csv,noheader 2>/dev/null | tr -d . | sort -u | paste -sd ';') || true
  [[ ! $found =~ ^[0-9\;]+$ ]] || export CUDAARCHS=${CUDAARCHS:-$found}
}

# generate NAME CMAKE_ARGUMENT...: prepares $builds/NAME, and is silent unless that fails.
generate() {
  local folder=$builds/$1 generator=() log
  shift
  if [[ ! -e $folder/CMakeCache.txt ]] && command -v ninja >/dev/null; then generator=(-G Ninja); fi
  log=$(cmake -S "$root" -B "$folder" ${generator[@]+"${generator[@]}"} "$@" 2>&1) || { say "$log"$'\n' && return 1; }
}

# configure NAME CMAKE_OPTION PACKAGE...: installs the packages and prepares $builds/NAME, with weft::cuda if NAME ends
# in -cuda. NAME may start with avx2- or portable- for other kernels, or address- or thread- for a sanitizer. The packages
# may be there by other means than apt, so it is CMake that decides whether something is missing.
configure() {
  local name=$1 options=("-D$2=ON") also=
  shift 2
  install_packages "$@" || true
  if [[ $name == *-cuda ]]; then
    options+=(-DWEFT_CUDA=ON) also=", and the CUDA toolkit with cuDNN and NCCL"
    build_for_local_gpus
  fi
  case $name in
    avx2-*) options+=(-DWEFT_ARCH=x86-64-v3) ;;
    portable-*) options+=(-DWEFT_ARCH=portable) ;;
    address-* | thread-*) options+=("-DWEFT_SANITIZE=${name%%-*}") ;;
  esac
  generate "$name" "${options[@]}" ||
    die "Could not set up $builds/$name. It needs what Debian calls: $*$also"$'\n'"Install those, and run this again."
}

# Prints "-cuda" if the arguments have --device cuda.
device_suffix() { [[ ! " $*" =~ \ --device[\ =]cuda ]] || echo -cuda; }

# build NAME [TARGET...]
build() {
  local folder=$builds/$1
  shift
  cmake --build "$folder" --parallel "$(job_count)" --target "${@:-all}" >&2
}
