"""Starting several ranks on loopback."""

import sys

from tests.nginx import free_port

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "MASTER_ADDR": "127.0.0.1"}


TORCHRUN = [
    sys.executable,
    "-m",
    "torch.distributed.run",
    "--nproc-per-node=2",
    "--master-addr=127.0.0.1",
]


def torchrun():
    return [*TORCHRUN, f"--master-port={free_port()}"]
