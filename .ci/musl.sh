# A Python for musl. Neither Debian nor PyPI has one, so this builds Debian's source with the modules that the tests need.

MUSL_ROOT=$WORK/musl-root MUSL_BUILD=$WORK/musl MUSL_STAGE=$WORK/musl-stage
MUSL_MODULES='array|binascii|c?math|fcntl|mmap|resource|select|termios|unicodedata'
MUSL_MODULES+='|_(blake2|contextvars|csv|datetime|md5|opcode|pickle|posixsubprocess|random|sha[0-9]+|socket|struct)'

musl_python() { PYTHONPATH=$MUSL_STAGE:$MUSL_ROOT/site "$MUSL_ROOT/bin/python3" -P "$@"; }

# Into the working folder, with no change to the system's apt state.
unpack_debian_sources() {
  local archive options=(-qq -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD" -o APT::Sandbox::User="$(id -un)")
  mkdir -p lists/partial
  apt-get "${options[@]}" update
  apt-get "${options[@]}" indextargets --format 'deb-src $(REPO_URI) $(RELEASE) main' 'Component: main' 'Origin: Debian' |
    sort -u >sources.list
  options+=(-o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=/dev/null)
  apt-get "${options[@]}" update
  apt-get "${options[@]}" source --download-only "$@"
  for archive in *.orig.tar.{gz,bz2,xz}; do [ ! -f "$archive" ] || tar -xf "$archive"; done
}

build_musl_python() (
  rm -rf "$MUSL_ROOT" && mkdir -p "$MUSL_ROOT"/{source,include} && cd "$MUSL_ROOT/source"
  unpack_debian_sources "$(readlink /usr/bin/python3)" libffi zlib
  ln -s /usr/include/{linux,asm-generic,"$(cc -print-multiarch)"/asm} "$MUSL_ROOT/include"
  export CC=musl-gcc CFLAGS="-O0 -fPIC" CPPFLAGS=-I$MUSL_ROOT/include LDFLAGS=-L$MUSL_ROOT/lib PKG_CONFIG=false
  (cd zlib-*/ && ./configure --static --prefix="$MUSL_ROOT" && make install)
  (cd libffi-*/ && ./configure --disable-{shared,docs,multi-os-directory} --prefix="$MUSL_ROOT" && make install)
  cd Python-*/
  # Python 3.11 names its extension modules after glibc, even with musl, and NumPy's would not be found.
  sed -i 's/-linux-gnu$/-linux-musl/; s/^ *MULTIARCH=\$(.*/MULTIARCH=/' configure
  ./configure OPT=-DNDEBUG --prefix="$MUSL_ROOT" --without-ensurepip --disable-test-modules
  # setup.py would compile against glibc's headers, so the modules are built in.
  : >setup.py
  {
    grep -E "^($MUSL_MODULES) " Modules/Setup.stdlib
    echo zlib zlibmodule.c -lz
    echo _ctypes _ctypes/{_ctypes,callbacks,callproc,stgdict,cfield}.c -lffi \
      -DHAVE_FFI_{PREP_CIF_VAR,PREP_CLOSURE_LOC,CLOSURE_ALLOC}
  } >Modules/Setup.local
  make Makefile
  make -j "$(nproc)"
  make install COMPILEALL_OPTS=--help
)

make_musl_root() {
  local version
  build_musl_python &>"$MUSL_ROOT.log" & # on the left of ||, it would ignore its errors
  wait $! || { tail -n 30 "$MUSL_ROOT.log" && false; }
  version=$(musl_python -c 'import platform; print(platform.python_version())')
  # Wheels for musl 1.2 have packed relocations, which crash Debian 12's musl.
  pip install --quiet --no-compile --target "$MUSL_ROOT/site" --python-version "$version" --only-binary=:all: \
    --platform="musllinux_1_1_$(uname -m)" numpy flatbuffers xxhash pytest hypothesis
  rm -r "$MUSL_ROOT/source"
  printf "[binaries]\nc = 'musl-gcc'\npython = '%s'\n" "$MUSL_ROOT/bin/python3" >"$MUSL_ROOT/native.ini"
}

# With little optimization GCC warns about dead branches, so only a function that musl lacks is an error.
build_for_musl() {
  make -s .venv/.test
  [ "$MUSL_ROOT/native.ini" -nt .ci/musl.sh ] || make_musl_root
  configure "$MUSL_BUILD" --native-file "$MUSL_ROOT/native.ini" --native-file "$COPIED_C" -Dinstruction_sets=portable \
    -Doptimization=0 "-Dc_args=-Wno-error -Werror=implicit-function-declaration"
  ninja -C "$MUSL_BUILD" --quiet -j "$(nproc)"
  stage "$MUSL_STAGE"
  copy_modules "$MUSL_BUILD" "$MUSL_STAGE"
}
