"""Speech manifests, and the folder of a batch plan."""

from ..folder.job_records import RecordFile

PLAN = RecordFile("plan", "plan.json", "nearfield-plan", 2)
