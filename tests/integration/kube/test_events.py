import pytest
from prometheus_client import REGISTRY

from kscheduler.api.meta import Metadata
from kscheduler.api.node import NODE, Node
from kscheduler.api.pod import POD, Pod
from kscheduler.kube import events
from kscheduler.testing.process import wait_until
from tests.integration.proxy import Hold, LoseAnswer, Refuse

WEB = Pod(Metadata("web", "default", "1234"))


@pytest.fixture
def recorder(background, client):
    recorder = events.EventRecorder(client)
    background.start(recorder.run())
    return recorder


@pytest.fixture
def record(background, recorder):
    """Records events in one go, and waits until they are written."""

    def recording(*calls, **options):
        background.call(lambda: [recorder.record(*call, **options) for call in calls])
        background.run(recorder.flush())

    return recording


def dropped():
    return REGISTRY.get_sample_value("kscheduler_events_dropped_total")


def test_an_event_reads_the_same_through_both_apis(api, record):
    record((POD, WEB, "FailedScheduling", "no room"), warning=True, source="numa")
    [core] = api.events("web")
    [modern] = api.request("GET", "/apis/events.k8s.io/v1/namespaces/default/events")["items"]
    assert (core["type"], core["reason"], core["count"]) == ("Warning", "FailedScheduling", 1)
    assert core["source"] == {"component": "numa"}
    assert (modern["note"], modern["reportingController"]) == ("no room", "numa")
    assert modern["regarding"]["uid"] == "1234"


def test_long_names_long_messages_and_nodes_are_accepted(api, record):
    name = "a" * 235 + "." + "b" * 17
    record((NODE, Node(Metadata(name)), "Malformed", "é" * 5000))
    [event] = api.events(name)
    assert len(event["message"]) == 1024


def test_repeats_raise_the_count_in_few_writes(api, proxy, record, monkeypatch):
    monkeypatch.setattr(events, "REPEAT_SECONDS", 0.1)
    repeat = (POD, WEB, "FailedScheduling", "no room")
    record(*[repeat] * 50, (POD, WEB, "FailedScheduling", "no zone"))
    record(*[repeat] * 50)
    expected = {"no room": 100, "no zone": 1}
    wait_until(lambda: {each["message"]: each["count"] for each in api.events("web")} == expected)
    assert len(proxy.seen("*", "/events")) == 3


def test_an_expired_event_is_created_again(api, record):
    record((POD, WEB, "FailedScheduling", "no room"))
    api.delete("Event", api.events("web")[0]["metadata"]["name"])
    record((POD, WEB, "FailedScheduling", "no room"))
    assert [each["count"] for each in api.events("web")] == [2]


@pytest.mark.parametrize("fault", [Refuse(500), LoseAnswer()])
def test_a_failed_write_is_tried_again_and_leaves_one_event(api, proxy, record, fault):
    before = dropped()
    proxy.on("POST", "/events", fault, times=1)
    record((POD, WEB, "Scheduled", "bound"))
    assert (len(api.events("web")), dropped()) == (1, before)


def test_forbidden_events_cost_one_warning(proxy, record, caplog):
    before = dropped()
    proxy.on("POST", "/events", Refuse(403))
    record(*[(POD, WEB, "Scheduled", str(number)) for number in range(5)])
    assert dropped() == before + 5
    assert len([each for each in caplog.records if each.levelname == "WARNING"]) == 1


def test_the_queue_is_bounded_while_the_server_hangs(api, background, proxy, recorder, monkeypatch):
    monkeypatch.setattr(events, "QUEUE_LIMIT", 30)
    before, held = dropped(), proxy.on("POST", "/events", Hold())
    for number in range(100):
        background.call(recorder.record, POD, WEB, "Scheduled", str(number))
    held.fault.release()
    background.run(recorder.flush())
    assert (len(api.events("web")), dropped()) == (30, before + 70)
