name: Nightly

on:
  schedule:
    - cron: "23 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

env:
  KUBEPLACE_REGISTRY_MIRROR: "off"

jobs:
  releases:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    outputs:
      all: ${{ steps.list.outputs.all }}
      proved: ${{ steps.list.outputs.proved }}
    steps:
      - uses: actions/checkout@v7
      - id: list
        run: |
          echo "all=$(.github/list-releases)" >>"$GITHUB_OUTPUT"
          echo "proved=$(.github/list-releases --default-and-newest)" >>"$GITHUB_OUTPUT"

  suites:
    name: ${{ matrix.target }} ${{ matrix.version }}
    needs: releases
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        target: [local, kind]
        version: ${{ fromJSON(needs.releases.outputs.all) }}
    env:
      TARGET: ${{ matrix.target }}
      VERSION: ${{ matrix.version }}
    steps:
      - uses: actions/checkout@v7
      - uses: ./.github/actions/set-up
        with:
          cache: ${{ matrix.target }}-${{ matrix.version }}
      - name: Allow five kind nodes their file watches
        if: matrix.target == 'kind'
        run: sudo sysctl fs.inotify.max_user_instances=512 fs.inotify.max_user_watches=524288
      - run: .github/run-suites "$TARGET" --kubernetes-version="$VERSION" -n2 --report-dir=report
      - if: always() && hashFiles('report/summary.md') != ''
        run: cat report/summary.md >>"$GITHUB_STEP_SUMMARY"
      - name: Run the scheduler cases as on an existing cluster, with no log
        if: matrix.target == 'local' && matrix.version != '1.29'
        run: |
          pip install --editable '.[dev]'
          KUBEPLACE_TEST_RELEASE=$VERSION pytest tests/clusters/test_existing.py -k "least_privilege or shipped_roles"
      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: report-${{ matrix.target }}-${{ matrix.version }}
          path: report

  long-tests:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - uses: ./.github/actions/set-up
        with:
          cache: long-tests
      - run: pip install --editable '.[dev]'
      - run: kubeplace fetch "$RUNNER_TEMP/bin" # no test should wait for a build
      - run: pytest tests -m nightly -n2 --ignore=tests/clusters/test_volcano.py

  kind-offline:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    # The node image is made from Debian 12's packages.
    container:
      image: python:3.15-bookworm
      options: --privileged
    steps:
      - uses: actions/checkout@v7
      - run: apt-get update && apt-get install -y debootstrap docker.io iproute2 procps systemd tini
      - run: pip install tox && tox -e kind-offline-long

  volcano:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - uses: ./.github/actions/set-up
        with:
          cache: volcano
      - run: pip install --editable '.[dev]'
      - run: >-
          kubeplace run --scheduler-name=volcano -m portable --require=portable
          --expected-failures=examples/volcano/departures.yaml --report-dir=report
      - run: pytest tests/clusters/test_volcano.py
      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: report-volcano
          path: report

  generated:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v7
      - uses: ./.github/actions/set-up
      - run: kubeplace run -m generated --examples=2000 --seed=random --require=generated -n4 --report-dir=report
      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: report-generated
          path: report

  gates:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
      - uses: ./.github/actions/set-up
        with:
          cache: gates
      - name: Run and prove the cases that need gates, on the newest release
        run: |
          newest=$(.github/list-releases | jq -r last)
          options=(--kubernetes-version="$newest" --feature-gates="$(.github/list-gates)")
          kubeplace run "${options[@]}" -m feature_gate --require=feature_gate --report-dir=report
          kubeplace prove "${options[@]}" -k feature_gate
      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: report-gates
          path: report

  prove:
    name: prove ${{ matrix.target }} ${{ matrix.version }}
    needs: releases
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        target: [local, kind]
        version: ${{ fromJSON(needs.releases.outputs.proved) }}
    env:
      TARGET: ${{ matrix.target }}
      VERSION: ${{ matrix.version }}
    steps:
      - uses: actions/checkout@v7
      - uses: ./.github/actions/set-up
        with:
          cache: ${{ matrix.target }}-${{ matrix.version }}
      - run: kubeplace prove --target="$TARGET" --kubernetes-version="$VERSION"

  # A job's condition cannot read secrets, so this one does it for the next.
  credentials:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    outputs:
      present: ${{ steps.look.outputs.present }}
    steps:
      - id: look
        env:
          PRESENT: ${{ secrets.WINDOWS_KUBECONFIG != '' }}
        run: echo "present=$PRESENT" >>"$GITHUB_OUTPUT"

  windows:
    needs: credentials
    if: needs.credentials.outputs.present == 'true'
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    # Two runs at once would load each other's nodes.
    concurrency: windows-pools
    permissions:
      contents: read
      id-token: write
    env:
      POOLS: ${{ vars.WINDOWS_POOLS }}
      IMAGE: ${{ vars.WINDOWS_IMAGE }}
    steps:
      - uses: actions/checkout@v7
      - uses: ./.github/actions/set-up
      - name: Install AKS's exec plugin
        if: vars.AZURE_CLIENT_ID != ''
        uses: azure/use-kubelogin@v1
        env:
          GITHUB_TOKEN: ${{ github.token }}
        with:
          kubelogin-version: latest
      - name: Log in for that plugin
        if: vars.AZURE_CLIENT_ID != ''
        uses: azure/login@v3
        with:
          client-id: ${{ vars.AZURE_CLIENT_ID }}
          tenant-id: ${{ vars.AZURE_TENANT_ID }}
          allow-no-subscriptions: true
      # The federated login is good for minutes, and an access token for an hour or more.
      - name: Get the cluster's token while the login is fresh
        if: vars.AZURE_CLIENT_ID != ''
        run: az account get-access-token --resource 6dae42f8-4368-4678-94ff-3960e28e3630 --output none
      - name: Write the kubeconfig
        env:
          CONTENT: ${{ secrets.WINDOWS_KUBECONFIG }}
        run: umask 077 && printenv CONTENT >"$RUNNER_TEMP/kubeconfig"
      - name: Run the Windows cases
        run: |
          read -r -a pools <<<"$POOLS"
          kubeplace run --target=existing --kubeconfig="$RUNNER_TEMP/kubeconfig" -m windows --require=windows \
            "${pools[@]/#/--node-selector=}" ${IMAGE:+"--windows-image=$IMAGE"} --report-dir=report
      - if: cancelled()
        run: kubeplace clean --kubeconfig="$RUNNER_TEMP/kubeconfig"
      - if: always()
        uses: actions/upload-artifact@v7
        with:
          name: report-windows
          path: report
