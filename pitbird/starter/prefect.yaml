# pitbird's deployments. `pitbird serve` runs them as they are. For a server of your own:
#
#     prefect work-pool create pitbird --type process
#     prefect deploy --all
#     prefect worker start --pool pitbird      # with the models' keys in its environment
name: pitbird

# Runs take place in this folder, where pitbird.toml and the history in .pitbird/ are.
build:
  - prefect.deployments.steps.run_shell_script:
      id: here
      script: pwd
      stream_output: false
  # A schedule is on only if pitbird.toml has work for it, so deploy again when it gains some.
  - pitbird.flows.schedules.configured:
      id: configured
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: "{{ here.stdout }}"

definitions:
  pool: &pool
    name: pitbird
    job_variables:
      env:
        DO_NOT_TRACK: "1"
  never_overlaps: &never_overlaps
    limit: 1
    collision_strategy: CANCEL_NEW

deployments:
  - name: new-model
    entrypoint: pitbird.flows.deployments.new_model
    work_pool: *pool

  - name: nightly
    entrypoint: pitbird.flows.deployments.nightly
    work_pool: *pool
    concurrency_limit: *never_overlaps
    schedules:
      - cron: "17 2 * * *"
        timezone: UTC
        active: "{{ configured.nightly }}"

  - name: weekly
    entrypoint: pitbird.flows.deployments.weekly
    work_pool: *pool
    concurrency_limit: *never_overlaps
    schedules:
      - cron: "47 3 * * 1"
        timezone: UTC
        active: "{{ configured.weekly }}"

  - name: watch
    entrypoint: pitbird.flows.deployments.watch
    work_pool: *pool
    concurrency_limit: *never_overlaps
    schedules:
      - cron: "7 * * * *"
        timezone: UTC
        active: "{{ configured.watch }}"

  - name: rollout
    entrypoint: pitbird.flows.deployments.rollout
    work_pool: *pool
    concurrency_limit: *never_overlaps
    schedules:
      - cron: "*/10 * * * *"
        timezone: UTC
        active: "{{ configured.rollout }}"
