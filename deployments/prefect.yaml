# evenhand on a team's own Prefect server and process worker. See docs/operations.md.
#
#   export AUDIT_FILE=/srv/audits/hiring.yaml AUDIT_NAME=hiring AUDIT_OUT=/srv/audits/runs
#   prefect worker start --pool audits --type process --run-once  # Makes the pool.
#   prefect --no-prompt deploy --all --prefect-file deployments/prefect.yaml
#   prefect worker start --pool audits --type process
#
# The worker needs evenhand installed, and the variables that the audit file names.
name: evenhand

# The flows come with the installed package, so there is no code to fetch.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: /

definitions:
  pool: &pool
    name: audits
    job_variables:
      env:
        DO_NOT_TRACK: "1"
        PREFECT_SERVER_ANALYTICS_ENABLED: "false"

deployments:
  - name: "{{ $AUDIT_NAME }}"
    entrypoint: evenhand.flows.nightly.nightly_flow
    parameters:
      audit: "{{ $AUDIT_FILE }}"
      out: "{{ $AUDIT_OUT }}"
    # Keep this the same as the audit file's `schedule`, by which missed runs are noticed.
    schedules:
      - cron: "0 2 * * *"
        timezone: UTC
    tags: ["evenhand.audit.{{ $AUDIT_NAME }}"]
    concurrency_limit: 1
    work_pool: *pool

  - name: "{{ $AUDIT_NAME }}"
    entrypoint: evenhand.flows.triggered.triggered_check_flow
    parameters:
      audits: ["{{ $AUDIT_FILE }}"]
      out: "{{ $AUDIT_OUT }}"
    triggers:
      - type: event
        expect: [evenhand.model.retrained]
        match:
          prefect.resource.id: "evenhand.audit.{{ $AUDIT_NAME }}"
        parameters:
          resource: "{{ event.resource.id }}"
          payload: "{{ event.payload | tojson }}"
    tags: ["evenhand.audit.{{ $AUDIT_NAME }}"]
    concurrency_limit: 1
    work_pool: *pool

  - name: "{{ $AUDIT_NAME }}"
    entrypoint: evenhand.flows.monitor.monitor_flow
    parameters:
      audits: ["{{ $AUDIT_FILE }}"]
      out: "{{ $AUDIT_OUT }}"
    schedules:
      - interval: 900
    concurrency_limit: 1
    work_pool: *pool
