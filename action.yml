name: heddle
description: Check CUDA programs for races, hangs and memory errors, on a runner without a GPU. Needs a Debian 12 container.
inputs:
  target:
    description: What follows `heddle check`, as you would type it in a shell, such as `ctest --test-dir build`
    required: true
  build:
    description: Shell commands to run under `heddle build` first
    default: ""
  sarif:
    description: Where to write the SARIF report
    default: heddle.sarif
  html:
    description: Where to write the HTML report, if anywhere
    default: ""
runs:
  using: composite
  steps:
    - id: version
      shell: bash
      run: |
        cd "$GITHUB_ACTION_PATH"
        key=$(find . -name .git -prune -o -type f -print0 | sort -z | xargs -0 sha256sum | sha256sum | cut -c1-16)
        echo "key=heddle-$RUNNER_ARCH-$key" >>"$GITHUB_OUTPUT"
    - id: cache
      uses: actions/cache/restore@v4
      with:
        path: ~/.heddle-action
        key: ${{ steps.version.outputs.key }}
    - name: Install heddle
      shell: bash
      run: |
        "$GITHUB_ACTION_PATH/dev" setup >>"$GITHUB_PATH"
        [[ -x ~/.heddle-action/bin/heddle ]] || "$GITHUB_ACTION_PATH/dev" install ~/.heddle-action
        echo ~/.heddle-action/bin >>"$GITHUB_PATH"
    # Saved now, since a job that fails on a finding would not save it at its end.
    - if: steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ~/.heddle-action
        key: ${{ steps.version.outputs.key }}
    - name: Build
      if: inputs.build != ''
      shell: bash
      env:
        COMMANDS: ${{ inputs.build }}
      run: heddle build -- bash -e -c "$COMMANDS"
    - name: Check
      shell: bash
      env:
        TARGET: ${{ inputs.target }}
        SARIF: ${{ inputs.sarif }}
        HTML: ${{ inputs.html }}
      run: bash -c "heddle check \"\$@\" $TARGET" heddle --sarif "$SARIF" ${HTML:+--html "$HTML"}
