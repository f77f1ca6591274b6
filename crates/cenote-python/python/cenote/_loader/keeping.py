"""The small rows that a loader leaves for the next one of the same handle."""

from weakref import WeakKeyDictionary

from cenote import _cenote

_latest: WeakKeyDictionary[object, tuple[object, _cenote.RowCache]] = WeakKeyDictionary()


def row_cache(handle: object, contents: object) -> _cenote.RowCache:
    """That of the handle's latest loader, if it was for the same contents, and else a new one."""
    if handle not in _latest or _latest[handle][0] != contents:
        _latest[handle] = contents, _cenote.RowCache()
    return _latest[handle][1]
