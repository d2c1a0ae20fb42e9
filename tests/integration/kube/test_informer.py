import json
import re
from itertools import count

import pytest

from kscheduler.api.meta import Kind, Malformed, Object
from kscheduler.api.pod import POD
from kscheduler.api.topology import TOPOLOGY
from kscheduler.kube import catching_up, informer
from kscheduler.kube.connection import Connection
from kscheduler.testing import crds
from kscheduler.testing.process import PATIENCE, wait_until
from tests.integration.kube.objects import grant, pod, service_account, topology
from tests.integration.proxy import Hold, Refuse

GADGET = Kind("Gadget", Object, "gadgets", "example.com", ("v2", "v1"))


class Mirror:
    def __init__(self):
        self.objects, self.lists, self.denials = {}, 0, []

    def replace(self, objects):
        self.objects = {each.name: each for each in objects}
        self.lists += 1

    def put(self, obj):
        if obj.name == "poison":
            raise RuntimeError("a bug in the sink")
        self.objects[obj.name] = obj

    def remove(self, obj):
        del self.objects[obj.name]

    def unavailable(self, why, forbidden):
        self.denials.append(why)

    def wait_for(self, *names):
        wait_until(lambda: self.lists and set(self.objects) == set(names), f"exactly {names}")


@pytest.fixture
def mirror_of(background, client):
    def start(kind, fields="", through=client):
        mirror = Mirror()
        running = informer.Informer(through, kind, mirror, fields)
        background.start(running.run())
        background.run(running.synced.wait())
        return mirror

    return start


@pytest.fixture
def short_watches(monkeypatch):
    monkeypatch.setattr(informer, "WATCH_SECONDS", 3)
    monkeypatch.setattr(informer, "SILENCE_SECONDS", 5)


def test_an_eager_informer_puts_pages_as_they_come(api, background, client, monkeypatch):
    monkeypatch.setattr("kscheduler.kube.client.PAGE_SIZE", 2)
    for name in "abcde":
        api.create(pod(name))
    mirror, early = Mirror(), []
    mirror.put = lambda obj: early.append((obj.name, mirror.lists))
    running = informer.Informer(client, POD, mirror, eager=True)
    background.start(running.run())
    mirror.wait_for(*"abcde")
    assert early == [(name, 0) for name in "abcde"]


def test_only_the_first_list_comes_from_the_cache(api, background, client, proxy):
    api.create(pod("a"))
    mirror = Mirror()
    running = informer.Informer(client, POD, mirror, cached=True)
    background.start(running.run())
    mirror.wait_for("a")
    background.run(running.relist())
    first, second = proxy.seen("GET", "limit=500")
    assert "resourceVersion=0" in first.path
    assert "resourceVersion" not in second.path
    assert first.headers["accept-encoding"] == "gzip"


def test_a_large_list_comes_compressed_and_in_pieces(api, background, client, monkeypatch):
    names = [f"p{index:02}" for index in range(30)]
    for name in names:
        api.create(pod(name) | {"metadata": {"name": name, "annotations": {"a": name * 20_000}}})
    received, take = [], Connection.data_received
    monkeypatch.setattr(
        Connection, "data_received", lambda *call: received.append(call[1]) or take(*call)
    )
    assert [each.name for each in background.run(client.list_all(POD))] == names
    assert 0 < sum(map(len, received)) < 100_000


def test_watches_are_asked_to_last_as_long_as_client_gos(mirror_of, proxy):
    mirror_of(POD)
    [watch] = wait_until(lambda: proxy.seen("GET", "watch=true"))
    assert 300 <= int(re.search(r"timeoutSeconds=(\d+)", watch.path)[1]) <= 600


@pytest.mark.parametrize(
    ("few", "fault", "lists"),
    [(0, None, 1), (1000, None, 2), (0, "hung", 2), (0, "refused", 2), (0, "nothing pending", 2)],
)
def test_catching_up_learns_of_a_bind_that_the_watch_has_not_shown(
    api, background, client, proxy, monkeypatch, few, fault, lists
):
    monkeypatch.setattr(catching_up, "FEW_PODS", few)
    monkeypatch.setattr(catching_up, "_PATIENCE_SECONDS", 0.2 if fault == "hung" else 600)
    api.create(pod("waiting"))
    held = proxy.on("GET", "watch=true", Hold(), times=1)
    if fault == "refused":
        proxy.on("PATCH", "/status", Refuse(403))
    mirror = Mirror()
    running = informer.Informer(client, POD, mirror)
    background.start(running.run())
    wait_until(lambda: held.hits)
    api.create(pod("late", nodeName="worker"))
    pending = None if fault == "nothing pending" else mirror.objects["waiting"]

    async def known_when_caught_up():
        await catching_up.catch_up(running, client, pending)
        return set(mirror.objects)

    known = background.start(known_when_caught_up())
    if lists == 1:
        wait_until(lambda: any(each.status for each in proxy.seen("PATCH", "/status")))
        held.fault.release()
    assert (known.result(PATIENCE), mirror.lists) == ({"waiting", "late"}, lists)


def test_listing_an_absent_kind_again_comes_to_an_end(background, client):
    running = informer.Informer(client, GADGET, Mirror())
    background.start(running.run())
    background.run(running.synced.wait())
    background.run(running.relist(optional=True))
    assert running.unavailable


def test_additions_changes_and_deletions_arrive(api, mirror_of):
    api.create(pod("a"))
    mirror = mirror_of(POD)
    assert set(mirror.objects) == {"a"}
    api.create(pod("b"))
    large = {"note": "x" * 200_000}  # It spans several chunks.
    api.patch("Pod", "b", {"metadata": {"annotations": large}})
    api.delete("Pod", "a")
    mirror.wait_for("b")
    assert mirror.objects["b"].annotations == large
    assert mirror.lists == 1


def test_a_field_selector_narrows_both_list_and_watch(api, mirror_of):
    api.create_all([pod("a", nodeName="here"), pod("b", nodeName="there")])
    mirror = mirror_of(POD, "spec.nodeName=here")
    api.create(pod("c", nodeName="there"))
    api.create(pod("d", nodeName="here"))
    mirror.wait_for("a", "d")


def test_a_malformed_object_costs_nothing_else(api, mirror_of):
    api.create(topology("listed", zones=7))
    mirror = mirror_of(TOPOLOGY)
    for manifest in (topology("watched", zones=[{}]), topology("poison"), topology("sound")):
        api.create(manifest)
    mirror.wait_for("listed", "watched", "sound")
    errors = {name: each.error for name, each in mirror.objects.items() if type(each) is Malformed}
    assert errors.keys() == {"listed", "watched"}
    assert "zones" in errors["watched"]
    api.delete("NodeResourceTopology", "watched")
    mirror.wait_for("listed", "sound")
    assert mirror.lists == 1


def test_an_object_nested_beyond_pythons_reach_is_read(api, cluster, mirror_of):
    def store(name):
        deep = '{"a\\"[":' * 3000 + '"}"' + "}" * 3000
        manifest = json.dumps(topology(name, extra="DEEP", topologyPolicies=["None"]))
        key = f"/registry/{TOPOLOGY.group}/{TOPOLOGY.plural}/{name}"
        cluster.etcd.put(key, manifest.replace('"DEEP"', deep).encode())

    store("listed")
    mirror = mirror_of(TOPOLOGY)
    store("watched")
    mirror.wait_for("listed", "watched")
    assert {each.topology_policies for each in mirror.objects.values()} == {("None",)}


@pytest.mark.parametrize("status", [429, 500, 503])
def test_a_broken_watch_resumes_without_a_list(api, mirror_of, proxy, status):
    mirror = mirror_of(POD)
    api.create(pod("a"))
    mirror.wait_for("a")
    rule = proxy.on("GET", "watch=true", Refuse(status, retry_after=0 if status != 500 else None))
    proxy.cut("/pods")
    wait_until(lambda: rule.hits)
    api.delete("Pod", "a")
    api.create(pod("b"))
    rule.end()
    mirror.wait_for("b")
    assert mirror.lists == 1


def test_a_silent_watch_is_noticed(api, mirror_of, proxy, short_watches):
    mirror = mirror_of(POD)
    wait_until(lambda: proxy.hang("/pods"))
    api.create(pod("a"))
    mirror.wait_for("a")
    assert mirror.lists == 1


@pytest.mark.parametrize("spoke", [False, True])
def test_silence_is_a_failure_only_where_bookmarks_are_due(
    api, mirror_of, proxy, monkeypatch, caplog, spoke
):
    monkeypatch.setattr(informer, "SILENCE_SECONDS", 0.5)
    mirror = mirror_of(POD)
    if spoke:
        api.create(pod("a"))
        mirror.wait_for("a")
    before = len(proxy.seen("GET", "watch=true"))
    wait_until(lambda: len(proxy.seen("GET", "watch=true")) > before + 1)
    assert ("Watching pods failed" in caplog.text) == spoke


def test_bookmarks_carry_an_idle_watch_forward(api, mirror_of, proxy, short_watches):
    mirror = mirror_of(POD, "metadata.name=absent")
    latest = int(api.create(pod("unseen"))["metadata"]["resourceVersion"])
    turns = count()

    def resumed_from():
        # A watch gets no bookmark for a change that came before it opened, so changes go on.
        api.patch("Pod", "unseen", {"metadata": {"labels": {"turn": str(next(turns))}}})
        paths = [each.path for each in proxy.seen("GET", "watch=true")]
        return max((int(re.search(r"resourceVersion=(\d+)", p)[1]) for p in paths), default=0)

    wait_until(lambda: resumed_from() >= latest)
    assert (mirror.objects, mirror.lists) == ({}, 1)


def test_compacted_history_leads_to_a_new_list(api, cluster, mirror_of, proxy):
    # Events have no watch cache, so their watches depend on etcd's history alone.
    def event(name):
        subject = {"namespace": "default"}
        return {"kind": "Event", "metadata": {"name": name}, "involvedObject": subject}

    api.create(event("gone"))
    held = proxy.on("GET", "watch=true", Hold())
    mirror = mirror_of(Kind("Event", Object, "events", namespaced=True))
    api.delete("Event", "gone")
    api.create(event("new"))
    cluster.etcd.compact()
    held.fault.release()
    mirror.wait_for("new")
    assert mirror.lists == 2


def test_a_kind_may_come_and_go(api, mirror_of, proxy, monkeypatch):
    monkeypatch.setattr(informer, "DENIAL_GRACE_SECONDS", 0)
    mirror = mirror_of(GADGET)
    assert mirror.denials == ["the API server has no gadgets.example.com"]
    crds.install(api, GADGET, ["v1"])
    api.create({"apiVersion": "example.com/v1", "kind": "Gadget", "metadata": {"name": "g"}})
    mirror.wait_for("g")
    # It may have come with the list, and only a watch that is open by then shows it go.
    wait_until(lambda: any(each.status == 200 for each in proxy.seen("GET", "gadgets.*watch=true")))
    api.delete("CustomResourceDefinition", "gadgets.example.com")
    wait_until(lambda: len(mirror.denials) == 2)
    assert mirror.objects == {}


def test_a_forbidden_kind_is_picked_up_once_allowed(api, background, cluster, mirror_of):
    api.create(pod("a"))
    kubeconfig = cluster.write_kubeconfig({"token": cluster.service_account_token("reader")})
    mirror = mirror_of(POD, through=background.connect(kubeconfig))
    rule = {"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"]}
    grant(api, service_account("reader"), rule)
    mirror.wait_for("a")
    [denial] = mirror.denials
    assert 'cannot list resource "pods"' in denial


@pytest.mark.parametrize("status", [403, 404])
def test_a_passing_denial_does_not_cost_what_is_known(api, mirror_of, proxy, status, monkeypatch):
    monkeypatch.setattr(informer, "DENIAL_GRACE_SECONDS", 600)
    mirror = mirror_of(POD)
    api.create(pod("a"))
    mirror.wait_for("a")
    proxy.on("GET", "/pods", Refuse(status), times=2)
    proxy.cut("/pods")
    wait_until(lambda: mirror.lists == 2)
    assert (set(mirror.objects), mirror.denials) == ({"a"}, [])
