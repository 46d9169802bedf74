version: "2"
run:
  timeout: 40m
linters:
  default: standard
  enable: [depguard, errorlint, misspell, nolintlint, revive, unconvert]
  exclusions:
    presets: [std-error-handling]
  settings:
    staticcheck:
      checks: [all, -ST1000, -ST1003, -QF1005] # revive covers the first two, and math.Pow(x, 2) reads as the formula does
    revive:
      rules:
        - name: exported
          arguments: [disableStutteringCheck]
        - name: package-comments
        - name: error-naming
        - name: receiver-naming
        - name: var-naming
    depguard:
      # The layers of docs/architecture.md. Each imports only those below it.
      rules:
        temporal-server:
          files: ["!**/internal/server/**", "!**/test/**"]
          deny:
            - {pkg: go.temporal.io/server, desc: only internal/server embeds Temporal}
        no-temporal:
          files:
            - "**/run/*.go"
            - "**/spec/*.go"
            - "**/internal/{backend,watch,verdict,script,snapshot,logscan,sweep,runfolder,store,secret,notify,report,cloudai,results}/**"
            - "!$test"
          deny:
            - {pkg: go.temporal.io, desc: this layer knows nothing of Temporal}
            - {pkg: github.com/trainyard/trainyard/internal/ledger, desc: this layer knows nothing of Temporal}
            - {pkg: github.com/trainyard/trainyard/activities, desc: it is a higher layer}
            - {pkg: github.com/trainyard/trainyard/work, desc: it is a higher layer}
            - {pkg: github.com/trainyard/trainyard/starter, desc: it is a higher layer}
            - {pkg: github.com/trainyard/trainyard/internal/term, desc: it is a higher layer}
        below-backends:
          files:
            - "**/run/*.go"
            - "**/spec/*.go"
            - "**/internal/{verdict,script,snapshot,logscan,sweep,runfolder,store,secret}/**"
            - "!$test"
          deny:
            - {pkg: github.com/trainyard/trainyard/internal/backend, desc: it is a higher layer}
            - {pkg: github.com/trainyard/trainyard/internal/watch, desc: it is a higher layer}
        decisions:
          files: ["**/workflows/*.go", "**/activities/*.go", "**/internal/{watch,ledger}/*.go", "!$test"]
          deny:
            - {pkg: github.com/trainyard/trainyard/internal/backend/, desc: only the worker names a backend}
            - {pkg: github.com/trainyard/trainyard/worker, desc: it is a higher layer}
            - {pkg: github.com/trainyard/trainyard/starter, desc: it is a higher layer}
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
