"""Runs `topsig run` or `topsig ingest` on Slurm jobs that last as long as it does. See README.md."""

import argparse
import os
import signal
import subprocess
import sys
from pathlib import Path

from dask_jobqueue import SLURMCluster
from distributed import Security

# What a local sweep gives its own workers: one OpenCV thread each, and memory kept between batches.
WORKER_SETTINGS = "export OPENCV_FOR_THREADS_NUM=1 MALLOC_TRIM_THRESHOLD_=536870912 MALLOC_MMAP_THRESHOLD_=33554432"
ROLES = ("scheduler", "worker", "client")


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
    parser.add_argument("--logs", default="topsig-logs", help="the folder for the jobs' output")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="topsig's arguments: run INPUT STORE ...")
    options = parser.parse_args()
    if options.command[:1] not in (["run"], ["ingest"]):
        parser.error("end with topsig's own arguments, such as: run walks walks.zarr")
    if min(options.jobs, options.cores) < 1:
        parser.error("--jobs and --cores must be at least 1")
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
        worker_extra_args=["--dashboard-address", "127.0.0.1:0"],
        cores=options.cores,
        processes=1 if options.gpu else options.cores,  # a card is shared by threads, and cores by processes
        memory=options.memory,
        job_extra_directives=["--gres=gpu:1"] if options.gpu else [],
        job_script_prologue=[WORKER_SETTINGS],
        job_name="topsig",
        walltime=options.walltime,
        queue=options.partition,
        account=options.account,
        log_directory=options.logs,
    )


def main() -> int:
    options = parse_options()
    client_settings = {
        "DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "True",
        "DASK_DISTRIBUTED__COMM__TLS__CA_FILE": options.cert,
        "DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT": options.cert,
        "DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY": options.key,
    }
    with start_cluster(options) as cluster:
        cluster.scale(jobs=options.jobs)
        command = [sys.executable, "-m", "gpu_topsig", *options.command, "--scheduler", cluster.scheduler_address]
        sweep = subprocess.Popen(command, env=os.environ | client_settings)
        # The jobs are cancelled only after the sweep has stopped. Ctrl-C reaches it through the terminal.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, lambda *_: sweep.send_signal(signal.SIGINT))
        return sweep.wait()


if __name__ == "__main__":
    sys.exit(main())
