"""Runs the commands in deploy/ as they are written, with 127.0.0.1 for every host and a folder for every mount."""

import json
import os
import re
import shlex
import signal
import socket
import ssl
import subprocess
import sys
import time
from contextlib import suppress
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
import psutil
import pytest
import yaml

import gpu_topsig as ts
from gpu_topsig.sweep.cluster import WORKER_ENVIRONMENT

DEPLOY = Path(__file__).parents[1] / "deploy"
GUIDE = (DEPLOY / "README.md").read_text()
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
COMPOSE = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
JOB = yaml.safe_load((DEPLOY / "kubernetes/daskjob.yaml").read_text())
GPU_GROUP = yaml.safe_load((DEPLOY / "kubernetes/gpu-workers.yaml").read_text())
IMAGE_ENV = dict(pair.split("=") for line in re.findall(r"^ENV (.*)", DOCKERFILE, re.M) for pair in line.split())
WORKER_ENV = {name: str(value) for name, value in WORKER_ENVIRONMENT.items()}
DEVICES = ["cpu", pytest.param("gpu", marks=[pytest.mark.gpu, pytest.mark.card_only])]
LOCAL_OPTIONS = {"--host": "127.0.0.1", "--interface": "lo", "--nworkers": "1", "--jobs": "1", "--cores": "1"}
PATIENCE = 240  # seconds

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="the deployments are for Linux")]


def guide_line(start):
    """The rest of the one line in the guide that starts so."""
    (rest,) = re.findall(f"^{re.escape(start)}(.*)", GUIDE, re.M)
    return rest


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


class Host:
    """Stands in for a platform: it rewrites hosts, ports and mounts, and ends what it started."""

    def __init__(self, root, walks):
        self.root = root
        self.port = free_port()
        self.processes = []
        self.tls = root / "topsig-tls"
        self.store = root / "walks.zarr"
        (config,) = re.findall(r"^COPY deploy/tls.yaml (\S+)", DOCKERFILE, re.M)
        self.rewrites = {
            r"^(/data/walks|/stores/walks|walks)\.zarr$": self.store,
            r"^(/data/walks|/data|walks)$": walks,
            r"/run/tls|~/topsig-tls": self.tls,
            f"^{config}$": root / "tls.yaml",
            r"(topsig-)?scheduler(?=:\d)": "127.0.0.1",
            r"(^|(?<=:))8786$": self.port,
            r"(?<=:)8787$": 0,
        }
        for start in ("mkdir", "openssl"):
            subprocess.run([start, *map(self.local, shlex.split(guide_line(start)))], check=True, capture_output=True)
        (root / "tls.yaml").write_text(self.local((DEPLOY / "tls.yaml").read_text()))

    def local(self, text):
        for pattern, value in self.rewrites.items():
            text = re.sub(pattern, str(value), text)
        return text

    def start(self, command, environment):
        command = [self.local(word) for word in command]
        for option, value in LOCAL_OPTIONS.items():
            if option in command:
                command[command.index(option) + 1] = value
        path = os.pathsep.join([str(self.root), str(Path(sys.executable).parent), os.environ["PATH"]])
        # HOME is kept, for the kernels that are already compiled there.
        added = {name: self.local(value) for name, value in environment.items() if name != "HOME"} | {"PATH": path}
        process = subprocess.Popen(
            command, env=os.environ | added, cwd=self.root, stdout=subprocess.PIPE, start_new_session=True
        )
        self.processes.append(process)
        return process

    def listening_addresses(self):
        """Of all that was started here, whose sessions also hold the jobs that `sbatch` left behind."""
        sessions = {process.pid for process in self.processes}
        found = set()
        for pid in psutil.pids():
            with suppress(psutil.Error, ProcessLookupError):
                links = psutil.Process(pid).net_connections() if os.getsid(pid) in sessions else []
                found |= {link.laddr.ip for link in links if link.status == psutil.CONN_LISTEN}
        return found

    def close(self):
        for process in self.processes:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.communicate()


@pytest.fixture
def host(tmp_path, walks):
    host = Host(tmp_path, walks)
    yield host
    host.close()


def finish_sweep(host, client, walks, device="cpu"):
    """Wait for the client, check its store, and return every address that was listened on meanwhile."""
    addresses = set()
    deadline = time.monotonic() + PATIENCE
    while all(process.poll() is None for process in host.processes) and time.monotonic() < deadline:
        addresses |= host.listening_addresses()
        time.sleep(0.2)
    assert client.poll() == 0
    summary = json.loads(client.stdout.read())
    assert summary["ok"] == 6
    assert (summary["devices"] == ["CPU"]) == (device == "cpu")
    stored = ts.open_store(host.store).dataset().signature
    expected = ts.signatures([ts.align(ts.read(walks / name)) for name in stored.sequence.values], device="cpu")
    np.testing.assert_array_equal(stored, expected)
    return addresses


def assert_strangers_are_refused(host):
    """The client trusts the scheduler but has no key of its own."""
    context = ssl.create_default_context(cafile=host.tls / "tls.crt")
    context.check_hostname = False
    with context.wrap_socket(socket.create_connection(("127.0.0.1", int(host.port)), PATIENCE)) as stranger:
        greeting = b""
        with suppress(ssl.SSLError, ConnectionError):
            greeting = stranger.recv(1)
    assert greeting == b""


@pytest.mark.parametrize("device", DEVICES)
def test_compose_commands_sweep_over_tls(host, walks, device):
    def start(name, arguments=""):
        service = COMPOSE[name]
        with_defaults = re.sub(r"\$\{\w+:-(\w+)\}", r"\1", service.get("command", arguments))
        environment = IMAGE_ENV | service["environment"] | ({} if name == "gpu" else {"CUDA_VISIBLE_DEVICES": ""})
        return host.start([*service.get("entrypoint", []), *shlex.split(with_defaults)], environment)

    start("scheduler")
    start(device)
    client = start("topsig", guide_line("docker compose run --rm topsig") + " --json")
    assert finish_sweep(host, client, walks, device) == {"127.0.0.1"}
    assert_strangers_are_refused(host)


@pytest.mark.parametrize("device", DEVICES)
def test_kubernetes_commands_sweep_over_tls(host, walks, device):
    def start(pod, *more):
        (container,) = pod["spec"]["containers"]
        environment = {"DASK_WORKER_NAME": "topsig-default-worker-1"}  # from the operator
        environment |= {entry["name"]: entry.get("value", "127.0.0.1") for entry in container["env"]}
        if "nvidia.com/gpu" not in container["resources"].get("limits", {}):
            environment["CUDA_VISIBLE_DEVICES"] = ""
        command = [re.sub(r"\$\((\w+)\)", lambda name: environment[name[1]], word) for word in container["args"]]
        return host.start([*command, *more], IMAGE_ENV | environment)

    cluster = JOB["spec"]["cluster"]["spec"]
    client = start(JOB["spec"]["job"], "--json")
    start((cluster if device == "cpu" else GPU_GROUP["spec"])["worker"])
    start(cluster["scheduler"])
    assert finish_sweep(host, client, walks, device) == {"127.0.0.1"}
    assert_strangers_are_refused(host)


RUN_JOB = "cat >job.sh; SLURM_JOB_ID=$job bash job.sh >job.log 2>&1 & echo $job"


def start_on_slurm(host, sbatch, squeue):
    """Run the guide's command, with these scripts in place of Slurm's commands. `$job` counts the submissions."""
    stand_ins = {
        "sbatch": f"echo >>submitted; job=$(wc -l <submitted); {sbatch}",
        "squeue": f"job=$(wc -l <submitted); {squeue}",
        "scancel": 'echo "$@" >>cancelled',
    }
    for name, script in stand_ins.items():
        (host.root / name).write_text(f"#!/bin/sh\n{script}\n")
        (host.root / name).chmod(0o755)
    hasty = f"import sys; sys.path.append({str(DEPLOY)!r}); import slurm; slurm.SQUEUE_SECONDS = 0; exit(slurm.main())"
    arguments = shlex.split(guide_line("python deploy/slurm.py"))
    return host.start([sys.executable, "-c", hasty, *arguments, "--json"], {"CUDA_VISIBLE_DEVICES": ""})


def test_slurm_script_sweeps_replaces_a_job_that_has_worked_and_cancels_the_last(host, walks):
    first_ends_once_it_has_worked = "[ $job = 1 ] && [ -e walks.zarr/catalogue ] || echo $job None"
    client = start_on_slurm(host, f"if [ $job = 1 ]; then {RUN_JOB}; else echo $job; fi", first_ends_once_it_has_worked)
    assert finish_sweep(host, client, walks) == {"127.0.0.1"}
    script = (host.root / "job.sh").read_text()
    assert "tls://127.0.0.1:" in script
    assert all(f" {name}={value}" in script for name, value in WORKER_ENV.items())
    assert (host.root / "cancelled").read_text() == "2\n"


@pytest.mark.parametrize(
    ("sbatch", "squeue", "reason"),
    [
        ("echo 'sbatch: error: invalid partition' >&2; exit 1", "", "sbatch: error: invalid partition"),
        ("echo $job", "echo $job PartitionTimeLimit", "never start job 1. Its reason is PartitionTimeLimit"),
        ("echo 'No module named dask' >topsig-logs/topsig-$job.err; echo $job", "", "ends:\nNo module named dask"),
    ],
    ids=["refused", "hopeless", "broken"],
)
def test_slurm_script_ends_with_the_reason_when_it_can_get_no_workers(host, capfd, sbatch, squeue, reason):
    assert start_on_slurm(host, sbatch, squeue).wait(PATIENCE) == 2
    assert re.search(f"Error: The sweep can get no workers. .*{reason}", capfd.readouterr().err)


def closed(schema):
    """Kubernetes rejects fields that a schema does not name, where JSON Schema lets them pass."""
    if not isinstance(schema, dict):
        return schema
    result = {key: closed(value) for key, value in schema.items()}
    if schema.get("type") == "object" and "properties" in schema:
        result["additionalProperties"] = False
    return result


@pytest.mark.parametrize("manifest", [JOB, GPU_GROUP], ids=lambda manifest: manifest["kind"])
def test_manifests_fit_the_operators_schemas(manifest):
    from jsonschema import Draft4Validator

    name = f"crds/{manifest['kind'].lower()}.yaml"
    (path,) = (file for file in distribution("dask-kubernetes").files if file.match(name))
    definition = yaml.load(path.read_text(), yaml.CSafeLoader)["spec"]
    (version,) = (v for v in definition["versions"] if f"{definition['group']}/{v['name']}" == manifest["apiVersion"])
    validator = Draft4Validator(closed(version["schema"]["openAPIV3Schema"]["properties"]["spec"]))
    validator.validate(manifest["spec"])
    assert not validator.is_valid(json.loads(json.dumps(manifest["spec"]).replace("mountPath", "mountpath")))


def test_kubernetes_names_agree():
    name = JOB["metadata"]["name"]
    cluster = JOB["spec"]["cluster"]["spec"]
    assert GPU_GROUP["spec"]["cluster"] == cluster["scheduler"]["service"]["selector"]["dask.org/cluster-name"] == name
    for pod in (JOB["spec"]["job"], cluster["worker"], GPU_GROUP["spec"]["worker"]):
        (container,) = pod["spec"]["containers"]
        volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
        mounted = {mount["mountPath"]: volumes[mount["name"]] for mount in container["volumeMounts"]}
        assert mounted["/run/tls"]["secret"]["secretName"] == guide_line("kubectl create secret tls").split()[0]
        assert mounted["/data"]["persistentVolumeClaim"] == {"claimName": "topsig-data"}
        assert {"name": "DASK_SCHEDULER_ADDRESS", "value": f"tls://{name}-scheduler:8786"} in container["env"]


def test_nothing_is_published_beyond_loopback():
    assert [port for service in COMPOSE.values() for port in service.get("ports", [])] == ["127.0.0.1:8787:8787"]
    assert not any("network_mode" in service for service in COMPOSE.values())
    assert JOB["spec"]["cluster"]["spec"]["scheduler"]["service"]["type"] == "ClusterIP"
    assert not re.search("hostPort|hostNetwork", json.dumps([JOB, GPU_GROUP]))


def test_the_image_gives_workers_the_settings_of_a_local_cluster():
    assert WORKER_ENV
    assert WORKER_ENV.items() <= IMAGE_ENV.items()


def test_the_image_copies_files_that_exist_and_reach_the_builder():
    copied = {path for line in re.findall(r"^COPY (.*)", DOCKERFILE, re.M) for path in line.split()[:-1]}
    assert all((DEPLOY.parent / path).exists() for path in copied)
    assert copied == set(re.findall(r"^!(.*)", (DEPLOY / "Dockerfile.dockerignore").read_text(), re.M))
