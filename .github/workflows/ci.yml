# No GPU and no display: EGL gives a headless OpenGL 4.5 context on Mesa's llvmpipe.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: |
            3.15
            3.14
      # This step is all that your own project needs for headless tests.
      - name: Install EGL and llvmpipe
        run: |
          sudo apt-get update
          sudo apt-get install -y --no-install-recommends libegl1 libegl-mesa0 libgl1-mesa-dri
      - name: Keep models and compiled shaders
        uses: actions/cache@v6
        with:
          path: |
            ~/.cache/glbackend
            ~/.cache/huggingface
            ~/.cache/mesa_shader_cache*
          key: ci-${{ hashFiles('glsl/**', 'examples/**') }}
          restore-keys: ci-
      - run: .ci/run
