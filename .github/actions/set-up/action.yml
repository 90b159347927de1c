name: Set up kubeplace
description: Installs kubeplace, and restores the binaries that it fetches or builds.
inputs:
  cache:
    description: A name for the set of binaries that the job uses. With none, nothing is cached.
    default: ""
runs:
  using: composite
  steps:
    - uses: actions/setup-python@v7
      with:
        python-version-file: .python-version
        cache: pip
    - run: pip install --editable .
      shell: bash
    - if: inputs.cache != ''
      uses: actions/cache@v6
      with:
        path: ~/.cache/kubeplace/programs
        key: binaries-${{ hashFiles('clusters/binaries/*.toml') }}-${{ inputs.cache }}
        # Another job's set has at least the descheduler and Karmada, which are slow to build.
        restore-keys: binaries-${{ hashFiles('clusters/binaries/*.toml') }}-
