# Builds and installs the last commit as users get it, in a temporary folder. Speed is not under test.

QUICK_BUILD=(-Csetup-args=-Dinstruction_sets=portable -Csetup-args=-Doptimization=0 "-Ccompile-args=-j$(nproc)")

# enter_environment NAME: a fresh virtual environment, as the working folder. Call it in a subshell.
enter_environment() {
  local folder
  folder=$(mktemp -d -t "armpy-$1.XXXXXX")
  trap "rm -rf '$folder'" EXIT
  python3 -m venv "$folder"
  cd "$folder"
  PATH=$folder/bin:$PATH
  unset PYTHONPATH
  export PIP_DISABLE_PIP_VERSION_CHECK=1
}

reads_the_sample_digit() {
  armpy run --backends CpuAcc --json |
    python -c 'import json, sys; assert json.load(sys.stdin)["outputs"][0]["top"][0]["class"] == 7'
}

# The sdist, a wheel from it, and that wheel repaired, with each dependency at its lower bound.
oldest_wheel() (
  local source=$PWD
  enter_environment wheel
  python "$source/.ci/oldest.py" >oldest.txt
  pip install --quiet --no-compile -r oldest.txt ninja build auditwheel patchelf
  python -m build --no-isolation --outdir dist "${QUICK_BUILD[@]}" "$source" \
    >build.log 2>&1 || { tail -n 50 build.log && false; }
  auditwheel repair dist/*.whl
  pip install --quiet --no-index wheelhouse/*.whl

  # Beside the compiled modules, the wheel holds the package's files, but for the compiler's inputs.
  diff <(git -C "$source" ls-tree -r --name-only HEAD armpy |
    grep -vE '\.(pyx|pxd|pxi)$|/(meson\.build|write_includes\.py)$' | sort) \
    <(python -m zipfile -l wheelhouse/*.whl | awk 'NR > 1 { print $1 }' | grep -vE '/$|\.so$|^armpy[-.]' | sort)
  [ ! -e lib/*/site-packages/armpy.libs ] # no library had to be bundled
  reads_the_sample_digit
  cd "$source/tests"
  pytest -q -k 'not (ctrl_c or concurrent or bench_model or zoo_models)' --backend CpuAcc \
    cpu/test_threads.py delegate/test_partitions.py cli/test_run.py
  PYOPENCL_CTX=${PYOPENCL_CTX:-0} pytest -q -k 'each_worker or copies_only' --backend GpuAcc \
    cli/test_batch.py opencl/test_runs.py
)

# With the newest dependencies, and no extras. The editable install has the newest Cython's C already.
from_git() (
  local source=$PWD copied=()
  if git diff --quiet HEAD; then
    update_editable
    copied=("-Csetup-args=--native-file=$COPIED_C")
  fi
  enter_environment git
  pip install --quiet --no-compile "${QUICK_BUILD[@]}" "${copied[@]}" "git+file://$source"
  reads_the_sample_digit
  armpy hardware --seconds 0.001 >/dev/null
)
