# Flagger, with its load tester, which needs EVALTAP_TOKEN in its environment. See docs/canary.md.
# Whatever deploys the agent fills in the two versions.
# Each host names its namespace: here `test` for the load tester, and `evaltap`.
apiVersion: flagger.app/v1beta1
kind: Canary
metadata:
  name: agent
spec:
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: agent}
  service: {port: 8080}
  analysis:
    interval: 5m
    threshold: 5
    stepWeight: 10
    maxWeight: 20
    webhooks:
      # Flagger rolls back when this succeeds.
      - name: roll-back-if-worse
        type: rollback
        url: http://flagger-loadtester.test.svc/
        timeout: 60s
        metadata:
          type: bash
          cmd: >-
            curl -fsS -H "Authorization: Bearer $EVALTAP_TOKEN"
            "http://evaltap.evaltap.svc:9470/api/canary?label=agent_version&baseline=1.4&candidate=1.5&require=worse"
      # It does not promote until this succeeds.
      - name: hold-until-no-worse
        type: confirm-promotion
        url: http://flagger-loadtester.test.svc/
        timeout: 60s
        metadata:
          type: bash
          cmd: >-
            curl -fsS -H "Authorization: Bearer $EVALTAP_TOKEN"
            "http://evaltap.evaltap.svc:9470/api/canary?label=agent_version&baseline=1.4&candidate=1.5&require=no_worse"
