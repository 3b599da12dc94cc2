"""Arrays of other libraries, on the host and on devices. Absent libraries are skipped."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ppa_rs as ppa
from ppa_rs._data.sources import device
from ppa_rs._data.tables import as_table
from remote_cases import RemoteCases, assert_same_pairs, two_views


class DeviceCases(RemoteCases):
    @pytest.fixture(autouse=True)
    def small_blocks(self, monkeypatch):
        monkeypatch.setattr(device, "BLOCK_NUMBERS", 2048)
        monkeypatch.setattr(device, "_BATCH_ROWS", 64)

    def test_only_small_arrays_come_to_the_host(self, place, monkeypatch, rng):
        sizes, to_numpy = [], device.to_numpy
        monkeypatch.setattr(device, "to_numpy", lambda v: (sizes.append(v.shape), to_numpy(v))[1])
        ppa.fit(*map(place, two_views(rng)))
        assert list(map(tuple, sizes)) == [(32, 4), (32, 3), (9, 7)]


class TestStrict(DeviceCases):
    @pytest.fixture
    def xp(self):
        return pytest.importorskip("array_api_strict")

    @pytest.fixture
    def place(self, xp):
        return lambda array: xp.asarray(array, device=xp.Device("device1"))

    @pytest.fixture
    def fetch(self, xp):
        def fetch(array):
            assert array.device == xp.Device("device1")
            return np.asarray(array.to_device(xp.Device("CPU_DEVICE")))

        return fetch

    def test_host_arrays_are_read_in_place(self, xp, rng):
        x, y = two_views(rng)
        assert np.shares_memory(as_table(xp.asarray(x), "x"), x)
        assert type(ppa.fit(xp.asarray(x), y).encode_x(xp.asarray(x))) is np.ndarray

    def test_two_devices_are_refused(self, xp, place, rng):
        x, y = two_views(rng)
        with pytest.raises(ValueError, match="different devices"):
            ppa.fit(place(x), xp.asarray(y, device=xp.Device("device2")))

    def test_a_device_without_float64_is_summed_on_the_host(self, xp, rng):
        x, y = map(np.float32, two_views(rng))
        placed = xp.asarray(x, device=xp.Device("no_float64"))
        assert_same_pairs(ppa.fit(placed, y), ppa.fit(x, y))


class TestTorchOnGpu(DeviceCases):
    @pytest.fixture
    def place(self):
        torch = pytest.importorskip("torch")
        if not torch.cuda.is_available():
            pytest.skip("no CUDA device")
        return lambda array: torch.tensor(array, device="cuda")

    @pytest.fixture
    def fetch(self):
        def fetch(tensor):
            assert tensor.is_cuda
            return tensor.cpu().numpy()

        return fetch

    def test_bfloat16_with_gradients(self, place, rng):
        x, y = two_views(rng)
        coarse = place(x @ np.eye(4, 5) + x[:, :1]).bfloat16().requires_grad_()
        assert_same_pairs(ppa.fit(coarse, y), ppa.fit(coarse.cpu(), y), 1e-9)


class TestCupy(DeviceCases):
    @pytest.fixture
    def place(self):
        return pytest.importorskip("cupy").asarray

    @pytest.fixture
    def fetch(self):
        return lambda array: array.get()


class TestJaxOnGpu(DeviceCases):
    encoding_tolerance = 1e-5  # Encodings have JAX's default type, float32.

    @pytest.fixture
    def place(self):
        jax = pytest.importorskip("jax")
        if jax.default_backend() == "cpu":
            pytest.skip("no device")

        def place(array):
            with jax.enable_x64(True):
                return jax.numpy.asarray(array)

        return place

    @pytest.fixture
    def fetch(self):
        def fetch(array):
            assert array.device.platform != "cpu"
            return np.asarray(array)

        return fetch


def test_torch_on_the_host(rng):
    torch = pytest.importorskip("torch")
    x, y = two_views(rng)
    tensor = torch.from_numpy(x).requires_grad_()
    assert np.shares_memory(as_table(tensor, "x"), x)
    assert_allclose(
        ppa.fit(tensor, torch.from_numpy(y)).encode_x(tensor), ppa.fit(x, y).encode_x(x)
    )
    redundant = torch.from_numpy(np.column_stack([x, x[:, 0] + x[:, 1]])).bfloat16()
    assert ppa.fit(redundant, y).rank == (4, 3)
    with pytest.raises(TypeError, match="sparse"):
        ppa.fit(torch.from_numpy(x).to_sparse(), y)


def test_jax_on_the_host(rng):
    jax = pytest.importorskip("jax")
    x, y = map(np.float32, two_views(rng))
    with jax.default_device(jax.devices("cpu")[0]):
        assert_same_pairs(ppa.fit(jax.numpy.asarray(x), y), ppa.fit(x, y))
        redundant = jax.numpy.asarray(np.column_stack([x, x[:, 0] + x[:, 1]]), dtype="bfloat16")
        assert ppa.fit(redundant, y).rank == (4, 3)
