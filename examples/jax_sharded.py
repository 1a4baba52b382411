"""Trains a JAX net, with each batch sharded across the local devices. Run it again to resume.

    python examples/jax_sharded.py s3://bucket/digits s3://bucket/output

To try it without an accelerator, set JAX_NUM_CPU_DEVICES=2.
"""

import argparse

import jax
import jax.numpy as jnp

import feedline as fl
from feedline import transforms as T

SIDE, HIDDEN = 28, 128


def loss_of(weights, images, labels, valid):
    hidden = jax.nn.relu(images.reshape(len(images), -1) @ weights["first"])
    scores = jax.nn.log_softmax(hidden @ weights["second"])
    return -jnp.mean(scores[jnp.arange(len(labels)), labels], where=valid)


@jax.jit
def train_step(weights, batch):
    loss, gradients = jax.value_and_grad(loss_of)(weights, *batch)
    return jax.tree.map(lambda weight, gradient: weight - 0.05 * gradient, weights, gradients), loss


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("output")
    parser.add_argument("--epochs", type=int, default=3)
    args = parser.parse_args()

    image = fl.Image(None, [T.Resize((SIDE, SIDE)), T.Normalize(0.5, 0.5)], mode="L", layout="HWC")
    data = fl.Dataset(args.source, (image, fl.Int("cls", dtype="int32"), fl.Valid()))
    devices = jax.local_devices()
    loader = fl.Loader(data, 32 * len(devices), shuffle=True, last_batch="pad", output="jax", device=devices)

    shapes = {"first": (SIDE * SIDE, HIDDEN), "second": (HIDDEN, len(data.classes))}
    weights = {
        name: jax.random.normal(jax.random.key(0), shape) / shape[0] ** 0.5 for name, shape in shapes.items()
    }
    with fl.Checkpoints(args.output, keep_last=2) as checkpoints:
        if saved := checkpoints.load():
            weights = saved["weights"]
            loader.load_state_dict(saved["loader"])
        while loader.epoch < args.epochs:
            losses = []
            for batch in loader:
                weights, loss = train_step(weights, batch)
                losses.append(loss)
            print(f"epoch {loader.epoch}: loss {sum(losses) / len(losses):.4f} on {len(devices)} devices")
            checkpoints.save(loader.epoch, {"weights": weights, "loader": loader.state_dict()})


if __name__ == "__main__":
    main()
