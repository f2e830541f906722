"""Arrays of other libraries give what NumPy's do."""

import numpy as np
import pytest

import gpu_topsig as ts
from gpu_topsig.backend import interchange
from gpu_topsig.backend.devices import choose_device
from gpu_topsig.errors import InputError

DEVICES = ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)]


class Tensor:
    """Offers DLPack alone. Like PyTorch's, it has CUDA's interface even where it is on the CPU."""

    __cuda_array_interface__ = property()

    def __init__(self, array):
        self._array = array
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__

    def __iter__(self):
        return map(Tensor, self._array)


@pytest.fixture(params=DEVICES)
def tensor(request):
    return lambda array: Tensor(choose_device(request.param).upload(np.array(array)))


def test_stacks_and_frames(tensor, walk):
    stack = ts.align(walk, height=24)
    np.testing.assert_array_equal(ts.signatures([tensor(stack), tensor(stack * 1.0)]), ts.signatures([stack] * 2))
    np.testing.assert_array_equal(ts.signatures(tensor([stack])), ts.signatures([stack]))
    np.testing.assert_equal(ts.barcodes(tensor(stack)), ts.barcodes(stack))
    np.testing.assert_array_equal(ts.events(tensor(stack)), ts.events(stack))
    for frames in (tensor(walk), list(tensor(walk)), iter(tensor(walk))):
        np.testing.assert_array_equal(ts.align(frames, height=24), stack)
    np.testing.assert_array_equal(*(ts.located_signatures(walks, height=24) for walks in (tensor([walk]), [walk])))


def test_series_and_diagrams(tensor):
    series = np.sin(np.arange(40) / 3)
    points = ts.embed(series, dimension=2, delay=4)
    np.testing.assert_array_equal(ts.embed(tensor(series), dimension=2, delay=4), points)
    np.testing.assert_equal(ts.rips(tensor(points)), ts.rips(points))
    assert ts.wasserstein(tensor([[0.0, 2.0]]), tensor([[0.0, 3.0]])) == 1


def test_embeddings_and_probes(tensor):
    vectors = np.random.default_rng(0).normal(size=(5, 4))
    for given in (tensor(vectors), list(tensor(vectors))):
        collection = ts.Collection.from_embeddings(given, {"subject": list("abcde")})
        assert collection.query(tensor(vectors[3] * 2), k=1).subject.tolist() == ["d"]


def test_memory_on_the_host_is_shared():
    array = np.arange(6)[::2]
    assert np.shares_memory(interchange.as_array(Tensor(array)), array)


def test_a_type_that_cannot_be_exchanged_is_named():
    with pytest.raises(InputError, match="A Tensor of this type cannot be read"):
        ts.signatures([Tensor(np.zeros((2, 2, 2), "datetime64[s]"))])


@pytest.mark.gpu
@pytest.mark.emulator_only
def test_a_stack_on_the_card_does_not_pass_through_the_host(card, walk):
    gpu = choose_device("gpu")
    stack = ts.align(walk)
    expected = ts.signatures([stack], device="gpu")
    pool = gpu.xp.get_default_memory_pool()
    pool.downloaded = 0
    np.testing.assert_array_equal(ts.signatures([Tensor(gpu.upload(stack))], device="gpu"), expected)
    assert pool.downloaded < stack.nbytes / 16


@pytest.mark.gpu
def test_without_cupy_the_other_library_brings_it_to_the_host(monkeypatch):
    on_card = Tensor(choose_device("gpu").upload(np.arange(3)))
    monkeypatch.setattr(interchange, "cupy_for_arrays", lambda: None)
    np.testing.assert_array_equal(interchange.as_array(on_card), np.arange(3), strict=True)


@pytest.mark.parametrize("library", ["torch", "jax.numpy"])
def test_the_real_libraries_where_they_are_installed(library, walk):
    xp = pytest.importorskip(library)
    stack = ts.align(walk)
    np.testing.assert_array_equal(ts.signatures([xp.asarray(stack)]), ts.signatures([stack]))
    np.testing.assert_array_equal(ts.align(xp.asarray(walk * np.float32(1))), stack)
    if library == "torch":
        np.testing.assert_array_equal(ts.align(xp.asarray(walk * 1.0, requires_grad=True)), stack)
