"""Checkpoints of JAX arrays that are sharded across processes."""

import socket

import numpy as np

import feedline as fl
from support import finish, python

JOB = """
import functools, jax, numpy as np
from jax._src.lib import _jax
from jax.sharding import Mesh, NamedSharding, PartitionSpec as P
url, port, rank = sys.argv[1:]
# Gloo would otherwise listen beyond loopback.
_jax.make_gloo_tcp_collectives = functools.partial(_jax.make_gloo_tcp_collectives, hostname="127.0.0.1")
jax.config.update("jax_num_cpu_devices", 2)
on_loopback = dict(cluster_detection_method="deactivate", coordinator_bind_address=f"127.0.0.1:{port}")
jax.distributed.initialize(f"127.0.0.1:{port}", 2, int(rank), **on_loopback)
mesh = Mesh(np.reshape(jax.devices(), (2, 2)), ("a", "b"))
whole, key = np.arange(32.0, dtype="float32").reshape(4, 8), jax.random.key(int(rank))

def sharded(*axes):
    return jax.make_array_from_callback(whole.shape, NamedSharding(mesh, P(*axes)), whole.__getitem__)

with fl.Checkpoints(url) as run:
    run.save(1, {"both": sharded("a", "b"), "rows": sharded("a"), "all": sharded(), "key": key})
    run.wait()
    run.exit_if_preempted(1, dict)
    like = {"both": sharded(None, ("b", "a")), "rows": sharded("b"), "all": sharded("a"), "key": None}
    state = run.load(like=like)
for name in ("both", "rows", "all"):
    assert state[name].sharding == like[name].sharding
    assert all(np.array_equal(shard.data, whole[shard.index]) for shard in state[name].addressable_shards)
assert state["key"] == key
"""


def test_two_processes_save_their_shards_and_load_others(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    for process in [python(JOB, tmp_path, port, rank, env={"JAX_PLATFORMS": "cpu"}) for rank in range(2)]:
        finish(process)
    state = fl.Checkpoints(tmp_path).load()
    assert all(np.array_equal(state[name].reshape(-1), range(32)) for name in ("both", "rows", "all"))
