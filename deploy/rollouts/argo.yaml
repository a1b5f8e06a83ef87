# Argo Rollouts 1.8 or later. See docs/canary.md.
# The controller asks from its own namespace, so the host names evaltap's: here, `evaltap`.
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: evaltap-roll-back
spec:
  args:
    - name: baseline
    - name: candidate
    - name: token
      valueFrom:
        secretKeyRef: {name: evaltap, key: token}
  metrics:
    # Runs throughout, and rolls back as soon as the candidate is worse.
    - name: roll-back
      interval: 5m
      failureCondition: result == "worse"
      # An error is retried every 10 s, and says nothing of the agent. This is a day of them.
      consecutiveErrorLimit: 8640
      provider:
        web:
          url: "http://evaltap.evaltap.svc:9470/api/canary?label=agent_version&baseline={{args.baseline}}&candidate={{args.candidate}}"
          timeoutSeconds: 60
          headers:
            - {key: Authorization, value: "Bearer {{args.token}}"}
          jsonPath: "{$.verdict}"
---
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata:
  name: evaltap-hold
spec:
  args:
    - name: baseline
    - name: candidate
    - name: token
      valueFrom:
        secretKeyRef: {name: evaltap, key: token}
  metrics:
    # Holds its step until the candidate is shown to be no worse, and fails after a day without that.
    - name: hold
      interval: 5m
      count: 288
      successCondition: result == "no_worse"
      consecutiveSuccessLimit: 1
      failureLimit: -1
      consecutiveErrorLimit: 8640
      provider:
        web:
          url: "http://evaltap.evaltap.svc:9470/api/canary?label=agent_version&baseline={{args.baseline}}&candidate={{args.candidate}}"
          timeoutSeconds: 60
          headers:
            - {key: Authorization, value: "Bearer {{args.token}}"}
          jsonPath: "{$.verdict}"
---
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata:
  name: agent
spec:
  replicas: 10
  selector:
    matchLabels: {app: agent}
  template:
    metadata:
      labels: {app: agent}
    spec:
      containers:
        - name: agent
          image: agent:latest
          env:
            # The agent logs this as the label `agent_version`.
            - name: AGENT_VERSION
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['rollouts-pod-template-hash']
  strategy:
    canary:
      analysis:
        templates: [{templateName: evaltap-roll-back}]
        args: &releases
          - {name: baseline, valueFrom: {podTemplateHashValue: Stable}}
          - {name: candidate, valueFrom: {podTemplateHashValue: Latest}}
      steps:
        - setWeight: 20
        - analysis:
            templates: [{templateName: evaltap-hold}]
            args: *releases
