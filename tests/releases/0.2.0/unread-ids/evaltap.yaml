workers: 1
retention: {text: 36500d, ids: 36500d, verdicts: 36500d}
sources:
  - {name: logs, kind: file, path: "logs/*.jsonl"}
