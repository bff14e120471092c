name: guardlab gate
description: Pass or fail a stored guardlab run against a policy.
branding:
  icon: shield
  color: blue

inputs:
  run:
    description: The folder of a finished guardlab run.
    required: true
  policy:
    description: A policy file, or the name of a shipped policy.
    required: true
  baseline:
    description: The folder of the run that max_drop and max_rise compare with.
    default: ""
  output:
    description: The folder for results.json, junit.xml, summary.md and report.html.
    default: guardlab-gate
  python:
    description: >-
      The Python (3.11 to 3.14) to use. If it lacks guardlab, this action's own copy is installed into it, with only the
      libraries that a gate needs.
    default: python

outputs:
  decision:
    description: pass, fail, inconclusive or error.
    value: ${{ steps.gate.outputs.decision }}
  exit-code:
    description: The exit code of guardlab.
    value: ${{ steps.gate.outputs.exit-code }}
  results:
    description: The path of results.json; empty after an error.
    value: ${{ steps.gate.outputs.results }}
  junit:
    description: The path of junit.xml; empty after an error.
    value: ${{ steps.gate.outputs.junit }}

runs:
  using: composite
  steps:
    # Inputs reach the scripts only as environment variables. -P keeps the checked-out files off Python's path.
    - name: Install guardlab if it is missing
      shell: bash
      env:
        GATE_PYTHON: ${{ inputs.python }}
      run: |
        if ! "$GATE_PYTHON" -P -c 'import guardlab' 2>/dev/null; then
          "$GATE_PYTHON" -P -m pip install --constraint "$GITHUB_ACTION_PATH/constraints.txt" \
            --requirement "$GITHUB_ACTION_PATH/action-requirements.txt"
          "$GATE_PYTHON" -P -m pip install --no-deps "$GITHUB_ACTION_PATH"
        fi

    - name: Gate the run
      id: gate
      shell: bash
      env:
        GATE_PYTHON: ${{ inputs.python }}
        GATE_RUN: ${{ inputs.run }}
        GATE_POLICY: ${{ inputs.policy }}
        GATE_BASELINE: ${{ inputs.baseline }}
        GATE_OUTPUT: ${{ inputs.output }}
      run: |
        # Hydra has a grammar too, so it reads the values from the environment and never parses them.
        arguments=(task=gate logger=none)
        arguments+=("task.run=\${oc.env:GATE_RUN}" "task.policy=\${oc.env:GATE_POLICY}")
        arguments+=("hydra.run.dir=\${oc.env:GATE_OUTPUT}")
        if [[ -n "$GATE_BASELINE" ]]; then
          arguments+=("task.baseline=\${oc.env:GATE_BASELINE}")
        fi

        # Slice names and ids come from the data, and the runner must not take them for commands.
        pause=$("$GATE_PYTHON" -I -c 'import secrets; print(secrets.token_hex())')
        echo "::stop-commands::$pause"
        code=0
        if [[ -z "$GATE_OUTPUT" || "$GATE_OUTPUT" == *[$'\r\n']* || "$GATE_OUTPUT" == *\$\{* ]]; then
          echo "Error: output must be the name of a folder, on one line and with no interpolation." >&2
          code=2
        else
          "$GATE_PYTHON" -P -m guardlab "${arguments[@]}" 2>&1 || code=$?
        fi
        echo "::$pause::"

        # Python also ends with 1 when it cannot start, which leaves no summary.
        if [[ "$code" == [014] && ! -f "$GATE_OUTPUT/summary.md" ]]; then
          code=3
        fi
        case "$code" in
          0) decision=pass ;;
          1) decision=fail ;;
          4) decision=inconclusive ;;
          *) decision=error ;;
        esac
        printf 'decision=%s\nexit-code=%s\n' "$decision" "$code" >> "$GITHUB_OUTPUT"
        if [[ "$decision" == error ]]; then
          printf '## Gate: error\n\nNothing was decided (exit code %s). The log says why.\n' "$code" >> "$GITHUB_STEP_SUMMARY"
        else
          cat < "$GATE_OUTPUT/summary.md" >> "$GITHUB_STEP_SUMMARY"
          printf 'results=%s/results.json\njunit=%s/junit.xml\n' "$GATE_OUTPUT" "$GATE_OUTPUT" >> "$GITHUB_OUTPUT"
        fi
        exit "$code"
