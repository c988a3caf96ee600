import errno

from numba.core.caching import IndexDataCacheFile

from streammetrics._kernels.compiler import kernel


def test_a_kernel_runs_though_its_cache_cannot_be_written(monkeypatch):
    tries = []

    def full_disk(*arguments):
        tries.append(arguments)
        raise OSError(errno.ENOSPC, "No space left on device")

    def doubled(number):
        return 2 * number

    monkeypatch.setattr(IndexDataCacheFile, "save", full_disk)
    assert (kernel(doubled)(21), len(tries)) == (42, 1)
