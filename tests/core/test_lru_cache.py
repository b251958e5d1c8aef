"""The eviction order of `LRUCache`."""

from glbackend.core.lru_cache import LRUCache


def make_full_cache():
    cache = LRUCache(2)
    cache.get_or_create("a", lambda: 1)
    cache.get_or_create("b", lambda: 2)
    return cache


def test_get_or_create_protects_an_entry_from_eviction():
    cache = make_full_cache()
    assert cache.get_or_create("a", lambda: -1) == 1
    assert cache.get_or_create("c", lambda: 3) == 3
    assert [cache.get_if_present(key) for key in "abc"] == [1, None, 3]


def test_get_if_present_does_not_change_the_eviction_order():
    cache = make_full_cache()
    assert cache.get_if_present("a") == 1
    cache.get_or_create("c", lambda: 3)
    assert [cache.get_if_present(key) for key in "abc"] == [None, 2, 3]
