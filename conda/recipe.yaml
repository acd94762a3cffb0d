# rattler-build build --recipe conda/recipe.yaml
context:
  version: 0.1.0

package:
  name: treadle
  version: ${{ version }}

source:
  path: ..

build:
  script:
    # conda-forge's may be older than pyproject.toml asks for. Neither is needed at run time.
    - PIP_NO_INDEX=False $PYTHON -m pip install --target build-tools "nanobind>=3.1,<4" "scikit-build-core>=1.2"
    - PYTHONPATH=$PWD/build-tools $PYTHON -m pip install . --no-build-isolation --no-deps
      --config-settings=build-dir=build --config-settings=cmake.define.TREADLE_BUILD_CUDA=OFF
    # The same build gives the library, with its headers and the plain command.
    - rm $PREFIX/bin/treadle
    - cmake --install build --prefix $PREFIX

requirements:
  build:
    - ${{ compiler('cxx') }}
    - ${{ stdlib('c') }}
    - cmake >=3.26
    - ninja
  host:
    - cli11
    - eigen
    - fmt
    - isa-l
    - libhwy
    - libiconv
    - libprotobuf
    - libzip
    - nlohmann_json
    - numpy >=2
    - packaging
    - pathspec
    - pip
    - python
    - snappy
    - tbb-devel
    - zlib
  run:
    - python
    - threadpoolctl >=3.2
    - tqdm >=4.60
  ignore_run_exports:
    from_package:
      - libprotobuf # only its compiler and headers are used

tests:
  - script:
      - pkg-config --exact-version=${{ version }} treadle
      - treadle run tests/models/module --input 'x=[[1,2,3]]'
      - python -c "import treadle; print(treadle.Session('tests/models/module').run('y', dict(x=[[1, 2, 3]])))"
      - $CC examples/c/classify.c $(pkg-config --cflags --libs treadle)
      - ./a.out examples/demo/shapes.pb
    requirements:
      run:
        - ${{ compiler('c') }}
        - pkg-config
    files:
      source:
        - examples/c/
        - examples/demo/shapes.pb
        - tests/models/module/

about:
  summary: Runs and trains TensorFlow models on exactly the threads it is given
