# SPDX-License-Identifier: GPL-2.0-or-later
name: Set up qroce
description: Puts qroce on PATH, with its QEMU and guest built or restored from a cache
inputs:
  options:
    description: Options that your labs have, such as --package or --kernel, so that those are cached too
    default: ""
runs:
  using: composite
  steps:
    - id: prepare
      shell: bash
      env:
        OPTIONS: ${{ inputs.options }}
      run: |
        # Ubuntu's runners forbid the user namespaces that building needs.
        sudo sysctl --ignore kernel.apparmor_restrict_unprivileged_userns=0
        echo "$GITHUB_ACTION_PATH/scripts" >>"$GITHUB_PATH"
        echo "QROCE_CACHE=$RUNNER_TEMP/qroce" >>"$GITHUB_ENV"
        cd "$GITHUB_ACTION_PATH"
        inputs=$(find guest-* hw-model images scripts -type f -print0 | sort -z | xargs -0 sha256sum)
        echo "key=$(sha256sum <<<"$OPTIONS$inputs" | cut -c-16)" >>"$GITHUB_OUTPUT"
    - id: restore
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/qroce
        key: qroce-${{ steps.prepare.outputs.key }}
    - if: steps.restore.outputs.cache-hit != 'true'
      shell: bash
      env:
        OPTIONS: ${{ inputs.options }}
      run: |
        read -ra options <<<"${OPTIONS//$'\n'/ }"
        qroce run "${options[@]}" -- true
    - if: steps.restore.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/qroce
        key: qroce-${{ steps.prepare.outputs.key }}
