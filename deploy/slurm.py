"""Runs `topsig run` or `topsig ingest` on Slurm jobs that last as long as it does. See README.md."""

import argparse
import getpass
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from dask_jobqueue import SLURMCluster
from distributed import Security

# What a local sweep gives its own workers: one OpenCV thread each, and memory kept between batches.
WORKER_SETTINGS = "export OPENCV_FOR_THREADS_NUM=1 MALLOC_TRIM_THRESHOLD_=536870912 MALLOC_MMAP_THRESHOLD_=33554432"
ROLES = ("scheduler", "worker", "client")
JOB_NAME = "topsig"
SQUEUE_SECONDS = 10  # between two questions, since each one loads Slurm's controller
LOG_LINES = 10
NOTHING_DONE = 2  # topsig's own exit status for that
# Slurm accepts some jobs that ask for more than they can ever have, and gives one of these reasons for their wait.
HOPELESS = re.compile(r"Partition(TimeLimit|NodeLimit|Config)|Invalid(Account|QOS)|BadConstraints|\w+PerJob\w*")


class NoWorkersError(Exception):
    """The sweep has no job, and can get none. The message says why."""


class Jobs:
    """Keeps some jobs in Slurm's queue. dask-jobqueue's `scale` would hide a refusal, and replace no job."""

    def __init__(self, cluster: SLURMCluster, logs: Path) -> None:
        self.cluster = cluster
        self.logs = logs
        self.queued: set[str] = set()
        self.have_worked: set[str] = set()
        self.last_problem = ""

    def submit(self) -> None:
        answer = _slurm("sbatch", "--parsable", script=self.cluster.job_script())
        if answer.returncode:
            self._report(answer.stderr.strip())
        else:
            self.queued.add(answer.stdout.split(";")[0].strip())

    def note_workers(self) -> None:
        """A worker's name starts with its job's number."""
        workers = list(self.cluster.scheduler.workers.values())
        self.have_worked.update(str(worker.name).split("-")[0] for worker in workers)

    def renew(self) -> None:
        """Replace each job that has ended, unless it never gave a worker, as the next would fare no better."""
        answer = _slurm("squeue", "--noheader", "--format=%i %r", f"--name={JOB_NAME}", f"--user={getpass.getuser()}")
        if answer.returncode:  # the controller may be busy
            return
        reasons = dict(line.split(" ", 1) for line in answer.stdout.splitlines())
        for job in sorted(self.queued):
            if job in reasons and not HOPELESS.fullmatch(reasons[job]):
                continue
            self.queued.remove(job)
            if job in reasons:
                _slurm("scancel", job)
                self._report(f"Slurm would never start job {job}. Its reason is {reasons[job]}. Ask for less.")
            elif job in self.have_worked:
                self.submit()
            else:
                self._report(f"Job {job} ended before it gave a worker. {self._end_of_log(job)}")

    def require_some(self) -> None:
        if not self.queued:
            raise NoWorkersError(f"The sweep can get no workers. {self.last_problem}")

    def cancel(self) -> None:
        if self.queued:
            _slurm("scancel", *sorted(self.queued))

    def _report(self, problem: str) -> None:
        if problem != self.last_problem and self.queued:  # with no job left, it is about to be the error
            print(f"Warning: {problem}", file=sys.stderr)
        self.last_problem = problem

    def _end_of_log(self, job: str) -> str:
        log = self.logs / f"{JOB_NAME}-{job}.err"
        lines = log.read_text(errors="replace").splitlines() if log.is_file() else []
        return "\n".join([f"{log} ends:", *lines[-LOG_LINES:]]) if lines else f"It wrote nothing to {log}."


def _slurm(*command: str, script: str = "") -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, input=script, capture_output=True, text=True)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--interface", required=True, help="the cluster's private network, such as ib0")
    parser.add_argument("--tls", required=True, type=Path, help="the folder with tls.crt and tls.key")
    parser.add_argument("--jobs", type=int, default=4)
    parser.add_argument("--cores", type=int, default=16, help="for each job")
    parser.add_argument("--memory", default="32GiB", help="for each job")
    parser.add_argument("--gpu", action="store_true", help="give each job one GPU")
    parser.add_argument("--walltime", default="08:00:00")
    parser.add_argument("--partition")
    parser.add_argument("--account")
    parser.add_argument("--logs", default="topsig-logs", type=Path, help="the folder for the jobs' output")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="topsig's arguments: run INPUT STORE ...")
    options = parser.parse_args()
    if options.command[:1] not in (["run"], ["ingest"]):
        parser.error("end with topsig's own arguments, such as: run walks walks.zarr")
    if min(options.jobs, options.cores) < 1:
        parser.error("--jobs and --cores must be at least 1")
    if not shutil.which("sbatch"):
        parser.error("there is no sbatch here; run this on a node from which Slurm takes jobs")
    options.cert = str(options.tls.absolute() / "tls.crt")
    options.key = str(options.tls.absolute() / "tls.key")
    for path in (options.cert, options.key):
        if not os.path.isfile(path):
            parser.error(f"{path} is missing; README.md says how to make it")
    return options


def start_cluster(options: argparse.Namespace) -> SLURMCluster:
    certificates = {f"tls_{role}_cert": options.cert for role in ROLES}
    keys = {f"tls_{role}_key": options.key for role in ROLES}
    return SLURMCluster(
        security=Security(require_encryption=True, tls_ca_file=options.cert, **certificates, **keys),
        interface=options.interface,
        scheduler_options={"dashboard_address": "127.0.0.1:8787"},
        worker_extra_args=["--dashboard-address", "127.0.0.1:0", "--name", "$SLURM_JOB_ID"],
        cores=options.cores,
        processes=1 if options.gpu else options.cores,  # a card is shared by threads, and cores by processes
        memory=options.memory,
        job_extra_directives=["--gres=gpu:1"] if options.gpu else [],
        job_script_prologue=[WORKER_SETTINGS],
        job_name=JOB_NAME,
        walltime=options.walltime,
        queue=options.partition,
        account=options.account,
        log_directory=str(options.logs),
    )


def run_sweep(options: argparse.Namespace, jobs: Jobs) -> int:
    """Run topsig on the jobs' workers, and return its exit status."""
    client_settings = {
        "DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "True",
        "DASK_DISTRIBUTED__COMM__TLS__CA_FILE": options.cert,
        "DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT": options.cert,
        "DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY": options.key,
    }
    command = [sys.executable, "-m", "gpu_topsig", *options.command, "--scheduler", jobs.cluster.scheduler_address]
    with subprocess.Popen(command, env=os.environ | client_settings) as sweep:
        # The jobs are cancelled only after the sweep has stopped. Ctrl-C reaches it through the terminal.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, lambda *_: sweep.send_signal(signal.SIGINT))
        try:
            renew_at = time.monotonic()
            while sweep.poll() is None:
                jobs.note_workers()
                if time.monotonic() >= renew_at:
                    jobs.renew()
                    jobs.require_some()
                    renew_at = time.monotonic() + SQUEUE_SECONDS
                time.sleep(0.2)
        finally:
            sweep.terminate()
    return sweep.returncode


def main() -> int:
    options = parse_options()
    with start_cluster(options) as cluster:
        jobs = Jobs(cluster, options.logs)
        try:
            for _ in range(options.jobs):
                jobs.submit()
            jobs.require_some()
            return run_sweep(options, jobs)
        except NoWorkersError as error:
            print(f"Error: {error}", file=sys.stderr)
            return NOTHING_DONE
        finally:
            jobs.cancel()


if __name__ == "__main__":
    sys.exit(main())
