# nearfield server prepare
# prefect --no-prompt deploy --all --prefect-file deployments/prefect.yaml
name: nearfield

# Workers run the installed package. Relative paths start from their NEARFIELD_DATA folder.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: "{{ $NEARFIELD_DATA }}"

definitions:
  cpu: &cpu {name: nearfield-cpu}
  gpu: &gpu {name: nearfield-gpu}

deployments:
  - name: knn-cpu
    entrypoint: nearfield.flows.retrieval.knn
    work_pool: *cpu
  - name: index-cpu
    entrypoint: nearfield.flows.retrieval.index
    work_pool: *cpu
  - name: neighbors-cpu
    entrypoint: nearfield.flows.retrieval.neighbors
    work_pool: *cpu
  - name: batches-cpu
    entrypoint: nearfield.flows.speech.batches
    work_pool: *cpu
  - name: mmlu-cpu
    entrypoint: nearfield.flows.evaluation.mmlu
    work_pool: *cpu
  - name: contamination-cpu
    entrypoint: nearfield.flows.evaluation.contamination
    work_pool: *cpu
  - name: import-checkpoint-cpu
    entrypoint: nearfield.flows.checkpoints.import_checkpoint
    work_pool: *cpu
  - name: refresh-cpu
    entrypoint: nearfield.flows.refreshing.refresh
    work_pool: *cpu
  - name: knn-gpu
    entrypoint: nearfield.flows.retrieval.knn
    work_pool: *gpu
  - name: index-gpu
    entrypoint: nearfield.flows.retrieval.index
    work_pool: *gpu
  - name: neighbors-gpu
    entrypoint: nearfield.flows.retrieval.neighbors
    work_pool: *gpu
  - name: mmlu-gpu
    entrypoint: nearfield.flows.evaluation.mmlu
    work_pool: *gpu
  - name: contamination-gpu
    entrypoint: nearfield.flows.evaluation.contamination
    work_pool: *gpu
  - name: refresh-gpu
    entrypoint: nearfield.flows.refreshing.refresh
    work_pool: *gpu
