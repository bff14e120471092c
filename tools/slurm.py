"""Run a command beside a real one-node SLURM on loopback. It needs root, and installs Debian's packages if missing.

python -m tools.slurm guardlab +multirun=seeds guard=keywords hydra/launcher=submitit_slurm

Where the system allows it, the cluster and the command get a network of their own, so nothing can be downloaded.
"""

import argparse
import ipaddress
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from guardlab.core.errors import InputError
from tools.serving import free_port, run, stop

_PATH = f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/sbin"
_PACKAGES = {
    "slurmctld": "slurm-wlm",
    "slurmd": "slurm-wlm",
    "sbatch": "slurm-wlm",
    "munged": "munge",
    "ip": "iproute2",
}
# No accounting, as on many small clusters. A requeued job waits for cred_expire, which is two minutes by default.
_CONF = """\
ClusterName=guardlab
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={home}/munge.socket,cred_expire=10
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
MpiDefault=none
KillWait=3
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
GresTypes=gpu
NodeName={host} NodeAddr=127.0.0.1 CPUs={cpus} RealMemory=128000 Gres=gpu:1
PartitionName=debug Nodes=ALL Default=YES
"""


@contextmanager
def slurm(cpus: int = 2) -> Iterator[list[str]]:
    """Yield the words to put before any command that uses the cluster. Its memory and its one GPU are make-believe."""
    _install()
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        (home := Path(name)).chmod(0o755)
        network = _own_network(stack, home)
        host = "localhost" if network else socket.gethostname().partition(".")[0]
        ports = [port := free_port(), next(other for other in iter(free_port, 0) if other != port)]
        (home / "slurm.conf").write_text(_CONF.format(host=host, home=home, cpus=cpus, ports=ports))
        (home / "gres.conf").write_text("Name=gpu File=/dev/null\n")
        for folder in ("state", "spool"):
            (home / folder).mkdir()
        inside = [*network, "env", f"SLURM_CONF={home}/slurm.conf", f"PATH={_PATH}"]

        run([*inside, "mungekey", "--create", "--keyfile", home / "key"])
        files = {"key-file": "key", "socket": "munge.socket", "pid-file": "munge.pid", "seed-file": "seed"}
        options = [f"--{option}={home / file}" for option, file in files.items()]
        stack.enter_context(_daemon([*inside, "munged", "--foreground", "--force", *options], home))
        _wait((home / "munge.socket").exists, home)
        for daemon in ("slurmctld", "slurmd"):
            stack.enter_context(_daemon([*inside, daemon, "-D"], home))
        _wait(lambda: _output([*inside, "sinfo", "--noheader", "--format=%t"]) == "idle", home)
        stack.callback(_cancel_jobs, inside, home)
        yield inside


def _install() -> None:
    if os.geteuid() != 0:
        raise InputError("SLURM's daemons need root. Run this with sudo, or in a container.")
    if missing := {package for program, package in _PACKAGES.items() if not shutil.which(program, path=_PATH)}:
        if not shutil.which("apt-get"):
            raise InputError(f"Install these first: {', '.join(sorted(missing))}.")
        run(["apt-get", "update", "-qq"])
        install = ["apt-get", "install", "-y", "-qq", "--no-install-recommends", *sorted(missing)]
        run(["env", "DEBIAN_FRONTEND=noninteractive", *install])


def _own_network(stack: ExitStack, home: Path) -> list[str]:
    """The daemons listen at the host name's address, and srun at every address. In here, there is only loopback."""
    unshare = ["unshare", "--net", "--uts"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        if not ipaddress.ip_address(socket.gethostbyname(socket.gethostname())).is_loopback:
            raise InputError("SLURM would listen beyond loopback. Allow unshare, or map the host name to 127.0.0.1.")
        return []
    # Without a second address, getaddrinfo finds none.
    script = 'PATH="$1"; ip link set lo up && ip addr add 127.0.0.2/8 dev lo && hostname localhost && touch "$2"'
    holder = [*unshare, "sh", "-c", f"{script} && exec sleep infinity", "sh", _PATH, str(home / "network")]
    pid = stack.enter_context(_daemon(holder, home))
    _wait((home / "network").exists, home)
    return ["nsenter", f"--target={pid}", "--net", "--uts"]


@contextmanager
def _daemon(command: Sequence[str], home: Path) -> Iterator[int]:
    with (home / "log").open("ab") as log:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
    try:
        yield process.pid
    finally:
        stop(process)


def _cancel_jobs(inside: Sequence[str], home: Path) -> None:
    """Jobs would outlive the daemons."""
    subprocess.run([*inside, "scancel", "--partition=debug"], timeout=60)
    _wait(lambda: not _output([*inside, "squeue", "--noheader"]), home)


def _output(command: Sequence[str]) -> str:
    return subprocess.run(command, capture_output=True, text=True, timeout=60).stdout.strip()


def _wait(ready: Callable[[], bool], home: Path) -> None:
    deadline = time.monotonic() + 90
    while not ready():
        if time.monotonic() > deadline:
            raise InputError(f"SLURM did not get ready:\n{(home / 'log').read_text(errors='replace')[-3000:]}")
        time.sleep(0.2)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cpus", type=int, default=2)
    parser.add_argument("command", nargs=argparse.REMAINDER, help="by default, a shell")
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with slurm(arguments.cpus) as prefix:
            sys.exit(subprocess.run([*prefix, *(arguments.command or ["bash"])]).returncode)
    except InputError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
