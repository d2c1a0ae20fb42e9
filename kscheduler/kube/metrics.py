"""Metrics of the traffic to the API server. Those of client-go keep its names and labels."""

from prometheus_client import Counter, Gauge, Histogram

_SECONDS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60)

REQUESTS = Counter(
    "rest_client_requests_total",
    "Requests to the API server, by status code, method and host.",
    ["code", "method", "host"],
)
REQUEST_SECONDS = Histogram(
    "rest_client_request_duration_seconds",
    "Time until the API server began its answer.",
    ["verb", "host"],
    buckets=_SECONDS,
)
THROTTLED_SECONDS = Histogram(
    "rest_client_rate_limiter_duration_seconds",
    "Time that a request waited for the client's own rate limit.",
    ["verb", "host"],
    buckets=_SECONDS,
)
LEADER = Gauge(
    "leader_election_master_status", "1 while this process holds the lease, else 0.", ["name"]
)
LISTS = Counter("kscheduler_informer_lists_total", "Full lists of a kind of object.", ["kind"])
WATCH_FAILURES = Counter(
    "kscheduler_informer_failures_total", "Lists and watches that failed or went silent.", ["kind"]
)
EVENTS_DROPPED = Counter(
    "kscheduler_events_dropped_total", "Events given up, for a full queue or a failed write."
)
