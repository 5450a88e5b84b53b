import numpy as np
from jax.extend.random import threefry_2x32

from radcomp.core import accelerator
from radcomp.stats.signs import gaussian, rademacher, threefry


def test_the_cipher_matches_the_published_test_vector():
    words = np.array([[0x13198A2E], [0x03707344], [0x243F6A88], [0x85A308D3]], np.uint32)
    assert np.ravel(threefry(*words)).tolist() == [0xC4923A9C, 0x483DF7A0]


def test_a_sign_is_the_documented_function():
    seed, draw, target = 2**40 + 5, 3, 1
    signs = rademacher(seed, np.array([draw]), (130, 2))[0]
    key = threefry_2x32(np.array([5, 2**8], np.uint32), np.array([draw, target], np.uint32))
    for row in (0, 31, 32, 63, 64, 129):
        a, b = map(int, threefry_2x32(key, np.array([row // 64, 0], np.uint32)))
        assert signs[row, target] == (1 if (a + 2**32 * b) >> (row % 64) & 1 else -1)


def test_signs_do_not_depend_on_size_or_the_device(monkeypatch):
    full = rademacher(9, np.arange(40), (70_000, 2))
    np.testing.assert_array_equal(rademacher(9, np.array([17, 3]), (100,)), full[[17, 3], :100, 0])
    normal = gaussian(9, np.arange(3), (50,))
    monkeypatch.setattr(accelerator, "is_worthwhile", lambda _: True)
    np.testing.assert_array_equal(rademacher(9, np.arange(40), (70_000, 2)), full)
    np.testing.assert_array_equal(gaussian(9, np.arange(3), (50,)), normal)
    assert abs(full.mean()) < 4 / np.sqrt(full.size)


def test_pinned_signs():
    """Saved results regenerate their signs, so these may never change."""
    assert "".join("+" if sign > 0 else "-" for sign in rademacher(0, [0], (24,))[0]) == "-+--+---++-----+-+++--+-"
