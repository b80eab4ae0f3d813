"""`deployments/prefect.yaml`, which `make deployments` writes from the list of jobs."""

from ...core.job.kinds import JOBS

_START = """\
# Written by `make deployments`. To use it:
# nearfield server prepare
# prefect --no-prompt deploy --all --prefect-file deployments/prefect.yaml
name: nearfield

# Workers run the installed package. Relative paths start from their NEARFIELD_DATA folder.
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: "{{ $NEARFIELD_DATA }}"

deployments:
"""


def prefect_file() -> str:
    return _START + "".join(
        f"  - name: {job.name}-{pool}\n"
        f"    entrypoint: {job.entrypoint}\n"
        f"    work_pool: {{name: nearfield-{pool}}}\n"
        for job in JOBS.values()
        for pool in job.pools
    )


if __name__ == "__main__":
    print(prefect_file(), end="")
