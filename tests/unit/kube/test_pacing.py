from types import SimpleNamespace

import pytest

from kscheduler.kube import pacing


def test_a_burst_is_free_and_the_rest_is_spaced_out(monkeypatch):
    now = 0.0
    monkeypatch.setattr(pacing, "time", SimpleNamespace(monotonic=lambda: now))
    limiter = pacing.RateLimiter(qps=10, burst=2)
    for _ in range(2):
        assert [limiter.reserve() for _ in range(4)] == pytest.approx([0, 0, 0.1, 0.2])
        now += 3600  # Rest earns one burst, and no more.


def test_a_negative_rate_is_no_limit():
    limiter = pacing.RateLimiter(qps=-1, burst=1)
    assert not any(limiter.reserve() for _ in range(100))


def test_backoff_doubles_up_to_its_limit_and_starts_over():
    backoff = pacing.Backoff(1, 5)
    for _ in range(2):
        assert all(0.75 * most <= backoff.delay() <= most for most in (1, 2, 4, 5, 5))
        backoff.reset()
