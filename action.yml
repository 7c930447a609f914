name: derail
description: Crashes a training job on purpose and shows whether it comes back right

inputs:
  args:
    description: What follows `derail`, as in a shell, without --out. It begins with run, explore or chaos
    required: true
  working-directory:
    description: Where derail runs
    default: .
  wheel:
    description: A wheel of derail, as a path or an address. Without one, derail is built once and then cached
    default: ''
  artifact:
    description: The name under which the report is kept. Each step of a matrix needs its own
    default: derail

outputs:
  verdict:
    description: pass, fail or inconclusive. Empty if the input was bad
    value: ${{ steps.run.outputs.verdict }}
  report:
    description: The report's folder
    value: ${{ steps.run.outputs.report }}

runs:
  using: composite
  steps:
    - id: sources
      if: inputs.wheel == ''
      shell: bash
      run: '"$GITHUB_ACTION_PATH/packaging/action" digest'
    - if: inputs.wheel == ''
      uses: actions/cache/restore@v4
      id: cache
      with:
        path: ${{ runner.temp }}/derail-wheel
        key: derail-${{ steps.sources.outputs.digest }}
    - shell: bash
      env:
        DERAIL_ACTION_WHEEL: ${{ inputs.wheel }}
      run: '"$GITHUB_ACTION_PATH/packaging/action" install'
    # At once, since a cache is otherwise kept only if the job passes.
    - if: inputs.wheel == '' && steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/derail-wheel
        key: derail-${{ steps.sources.outputs.digest }}
    # Ubuntu 24.04 denies user namespaces. A runner of your own is left as it is.
    - if: runner.environment == 'github-hosted'
      shell: bash
      run: sudo -n sysctl --ignore kernel.apparmor_restrict_unprivileged_userns=0 || true
    - id: run
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        DERAIL_ACTION_ARGS: ${{ inputs.args }}
      run: '"$GITHUB_ACTION_PATH/packaging/action" run'
    - if: always() && steps.run.outputs.report != ''
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.artifact }}
        path: ${{ steps.run.outputs.report }}
