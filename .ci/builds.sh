# Builds beside the editable install. A stage is a folder that holds the package, with some modules replaced.

WORK=$PWD/build/ci
HOST_BUILD=$WORK/host HOST_STAGE=$WORK/host-stage
ARM_BUILD=$WORK/arm ARM_STAGE=$WORK/arm-stage ARM_ROOT=$WORK/arm-root
BIN=$PWD/.venv/bin
PATH=$BIN:$PATH
COPIED_C=$WORK/copied-c.ini

on_x86() { [ "$(uname -m)" = x86_64 ]; }

# Importing brings the editable install up to date. The other builds take their C from it.
update_editable() {
  make -s .venv/.test
  python -P -c 'import armpy._kernels.engine'
  EDITABLE_BUILD=$PWD/build/$(python -c 'import sys; print("cp%d%d" % sys.version_info[:2])')
  export EDITABLE_BUILD
}

# configure FOLDER [OPTIONS]. Zig leaves a file in the working folder.
configure() {
  update_editable
  env -C "$WORK" meson setup --reconfigure --werror "$1" "$PWD" "${@:2}" >"$1.setup.log" || { cat "$1.setup.log" && false; }
}

# The host's builds share one folder. Each starts from the default options.
configure_host() {
  configure "$HOST_BUILD" --native-file "$COPIED_C" -Dinstruction_sets=portable -Dopenmp=auto -Doptimization=3 \
    -Db_sanitize=none -Dposix=false -Dc_args= "$@"
}

# stage FOLDER: the Python files, with the times that keep their bytecode valid.
stage() {
  rm -rf "$1" && mkdir -p "$1"
  cp -rp armpy "$1"
}

# copy_modules BUILD STAGE: all that have been built.
copy_modules() { (cd "$1" && find armpy -name '*.so' -type f -exec cp --parents -t "$2" {} +); }

# With the modules of the editable install.
stage_host() {
  stage "$HOST_STAGE"
  copy_modules "$EDITABLE_BUILD" "$HOST_STAGE"
}

modules_of() { ninja -C "$1" -t targets all | cut -d: -f1 | grep '\.so$'; }

# build_into BUILD STAGE MODULES [EXCEPT]: the kernel modules whose names match, but for the paths that match EXCEPT.
build_into() {
  local targets
  targets=$(modules_of "$1" | grep -xE "armpy/_kernels/($3)\.[^/]*\.so" | grep -vxE "${4:-}") || [ -n "${4:-}" ]
  [ -n "$targets" ] || return 0
  ninja -C "$1" --quiet -j "$(nproc)" $targets
  (cd "$1" && cp --parents -t "$2" $targets)
}

# Into the host's stage, the modules that it lacks.
build_missing() {
  build_into "$HOST_BUILD" "$HOST_STAGE" '.*' "$(cd "$HOST_STAGE" && echo armpy/_kernels/*.so | tr ' ' '|')"
}

# Outside the virtual environment, whose editable install would come before the stage.
host_python() {
  local packages
  packages=$(python -c 'import sysconfig; print(sysconfig.get_path("platlib"))')
  PYTHONPATH=$HOST_STAGE:$packages ${EMULATOR:-} "$(realpath "$BIN/python")" -P "$@"
}

arm_python() {
  if on_x86; then
    PYTHONPATH=$ARM_STAGE:$ARM_ROOT/site "$ARM_ROOT/python" -P "$@"
  else
    EMULATOR=qemu-aarch64 host_python "$@"
  fi
}

# The distribution's arm64 Python and the test dependencies, unpacked with no change to the system's apt state.
fetch_arm_root() {
  local apt=$ARM_ROOT/apt package version
  rm -rf "$ARM_ROOT" && mkdir -p "$apt/lists/partial" "$apt/archives/partial" && touch "$apt/status"
  local options=(-qq -o "Dir::State::Lists=$apt/lists" -o "Dir::State::status=$apt/status" -o "Dir::Cache=$apt")
  options+=(-o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)")
  apt-get "${options[@]}" update
  apt-get "${options[@]}" install -y --download-only --no-install-recommends python3 libpython3-dev libstdc++6
  for package in "$apt"/archives/*.deb; do dpkg-deb -x "$package" "$ARM_ROOT"; done
  version=$(readlink "$ARM_ROOT/usr/bin/python3")
  python -c 'import sys, tomllib; print(*tomllib.load(sys.stdin.buffer)["project"]["dependencies"], sep="\n")' \
    <pyproject.toml >"$apt/requirements.txt"
  pip install --quiet --target "$ARM_ROOT/site" --python-version "${version#python}" --only-binary=:all: \
    --platform=manylinux{_2_28,_2_27,2014}_aarch64 -r "$apt/requirements.txt" pytest hypothesis ai-edge-litert
  rm -r "$apt"
  cat >"$ARM_ROOT/cross.ini" <<END
[binaries]
c = 'aarch64-linux-gnu-gcc'
python = '$ARM_ROOT/python'
[built-in options]
c_args = ['-idirafter', '$ARM_ROOT/usr/include']
[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
END
  printf '#!/bin/sh\nexec qemu-aarch64 -L "%s" "%s/usr/bin/python3" "$@"\n' "$ARM_ROOT" "$ARM_ROOT" >"$ARM_ROOT/python"
  chmod +x "$ARM_ROOT/python"
}

# Clang compiles `i8mm`, which is what recent Macs run, and GCC the rest.
cross_build() {
  make -s .venv/.test
  [ "$ARM_ROOT/python" -nt pyproject.toml ] || fetch_arm_root
  local files=(--cross-file "$ARM_ROOT/cross.ini" --cross-file "$COPIED_C")
  printf "[binaries]\nc = ['clang', '--target=aarch64-linux-gnu']\n" >"$ARM_ROOT/clang.ini"
  configure "$ARM_BUILD" "${files[@]}" -Dinstruction_sets=neon,dotprod
  configure "$ARM_BUILD-rest" "${files[@]}" -Dinstruction_sets=portable -Doptimization=1
  configure "$ARM_BUILD-clang" "${files[@]}" --cross-file "$ARM_ROOT/clang.ini" -Dinstruction_sets=i8mm
  stage "$ARM_STAGE"
  build_into "$ARM_BUILD" "$ARM_STAGE" '.*_(neon|dotprod)'
  build_into "$ARM_BUILD-rest" "$ARM_STAGE" '.*'
  build_into "$ARM_BUILD-clang" "$ARM_STAGE" '.*_i8mm'
}

# compile_for_macos CPU_FAMILY VARIANT: every module, with Zig's Clang, which has macOS's C headers.
# This Python's headers stand in for a Mac's.
compile_for_macos() {
  local build=$WORK/$1-macos
  make -s .venv/.cross
  cat >"$build.ini" <<END
[binaries]
c = ['$PWD/.ci/zig_cc', '$(python -c 'import ziglang; print(ziglang.__path__[0])')/zig', '$1-macos']
python = '$BIN/python'
[host_machine]
system = 'darwin'
cpu_family = '$1'
cpu = '$1'
endian = 'little'
END
  configure "$build" --cross-file "$build.ini" --cross-file "$COPIED_C" -Doptimization=0 -Dc_args=-g0 \
    "-Dinstruction_sets=$2"
  ninja -C "$build" --quiet -j "$(nproc)" $(modules_of "$build" | grep -v _portable)
}

mkdir -p "$WORK"
[ "$COPIED_C" -nt .ci/builds.sh ] ||
  printf "[binaries]\narmpy_translate = '%s'\n" "$PWD/.ci/copy_translations" >"$COPIED_C"
