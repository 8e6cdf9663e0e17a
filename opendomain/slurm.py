"""The Slurm job that this process may be a part of."""

import os
import subprocess

from opendomain.messages import note


def job_id() -> str | None:
    """It stays the same when the job is requeued."""
    return os.environ.get("SLURM_JOB_ID")


def requeue() -> None:
    """Only while the job counts as running: one that is being cancelled stays so, and Slurm sees to pre-empted ones."""
    if (job := job_id()) is None:
        return
    try:
        if ask("squeue", "--noheader", "--format=%T", f"--jobs={job}").split()[:1] == ["RUNNING"]:
            note(f"Requeueing Slurm job {job}.")
            ask("scontrol", "requeue", job)
    except (OSError, subprocess.SubprocessError) as error:
        note(f"Slurm job {job} was not requeued: {getattr(error, 'stderr', None) or error}")


def ask(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout
