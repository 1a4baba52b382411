import re

from support import CPU, example, finish, python


def test_arrays_land_on_their_devices_and_nothing_is_cut_short(shards):
    code = """
        import jax, numpy as np, pytest
        data, devices = fl.Dataset(sys.argv[1], support.training_fields()), jax.devices()
        first = lambda **options: next(iter(fl.Loader(data, output="jax", **options)))
        assert first(batch_size=4, device=devices[1])["image"].devices() == {devices[1]}
        shards = first(batch_size=4, device=devices)["label"].addressable_shards
        assert {one.device: one.data.tolist() for one in shards} == dict(zip(devices, [[0, 1], [2, 3]]))
        with pytest.raises(fl.ArgumentError, match="3 rows cannot be shared between 2 devices"):
            first(batch_size=3, device=devices)
        with pytest.raises(fl.ArgumentError, match="JAX device"):
            first(batch_size=3, device="gpu")
        data = fl.Dataset.from_arrays({"id": np.array([1, 2**40])})
        with pytest.raises(fl.DataError, match="1099511627776 does not fit"):
            first(batch_size=2)
        print("checked")
    """
    assert finish(python(code, shards, env=CPU))[0] == "checked\n"


def test_the_example_learns_and_goes_on_where_it_was(bands, prefix, clouds):
    def run(folder, epochs):
        return example("jax_sharded.py", bands, f"{prefix}/{folder}", "--epochs", epochs, env=CPU | clouds)

    whole = run("whole", 3)
    assert run("cut", 1) + run("cut", 3) == whole
    losses = list(map(float, re.findall(r"loss ([\d.]+) on 2 devices", whole)))
    assert losses[2] < losses[0] / 2
