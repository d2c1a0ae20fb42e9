"""What must hold of the default plugins while a random cluster changes."""

from random import Random

from tests.harness import Harness, profile
from tests.integration.differential import random_pods, random_storage
from tests.storage import bound

NODES = [f"n{i}" for i in range(6)]


class World:
    def __init__(self, seed):
        self.rng = rng = Random(seed)
        self.made = 0
        without_preemption = {"postFilter": {"disabled": [{"name": "*"}]}}
        self.profile = profile(args=random_pods.arguments(rng), **without_preemption)
        objects = [*map(self.node, NODES), *random_pods.surroundings(rng), *self.storage()]
        self.harness = Harness(*objects, profile=self.profile)

    def node(self, name):
        node = random_pods.node(self.rng, name)
        random_storage.label_for_storage(self.rng, node)
        return node

    def storage(self):
        return list(random_storage.storage(self.rng, NODES, bound))

    def pod(self, **spec):
        self.made += 1
        pod = random_pods.pod(self.rng, f"p{self.made}")
        if pod["metadata"]["namespace"] == "default" and self.rng.random() < 0.6:
            spec["volumes"] = random_storage.volumes(self.rng)
        return pod | {"spec": pod["spec"] | spec}

    def stored(self, kind):
        cluster = self.harness.cluster
        return next(list(of.values()) for k, of in cluster.objects.items() if k.name == kind)

    def change(self):
        rng, harness = self.rng, self.harness
        match rng.randrange(10):
            case 0 | 1 | 2:
                harness.apply(self.pod())
            case 3 | 4:
                harness.apply(self.pod(nodeName=rng.choice(NODES)))
            case 5:
                harness.apply(self.node(rng.choice(NODES)))
            case 6:
                self.delete_one("Pod")
            case 7:
                self.delete_one(rng.choice(_DELETED))
            case 8 if pods := self.stored("Pod"):
                pod, labels = rng.choice(pods), {"app": rng.choice(random_pods.APPS)}
                harness.patch("Pod", pod.name, {"metadata": {"labels": labels}}, pod.namespace)
            case _:
                # Most of what these objects say cannot be changed, so each is made anew.
                made = rng.choice(self.storage())
                if harness.get(made["kind"], made["metadata"]["name"]):
                    harness.delete(made["kind"], made["metadata"]["name"])
                harness.apply(made)

    def delete_one(self, kind):
        if objects := self.stored(kind):
            doomed = self.rng.choice(objects)
            self.harness.delete(kind, doomed.name, doomed.namespace)

    def pending(self):
        return [pod for pod in self.stored("Pod") if not pod.node_name]

    def restarted(self, without=(), adding=()):
        fresh = Harness(profile=self.profile)
        for kind, objects in self.harness.cluster.objects.items():
            for obj in (*objects.values(), *(adding if kind.name == "Pod" else ())):
                if obj not in without:
                    fresh.cluster.put(kind, obj)
        return fresh


_DELETED = ("Node", "VolumeAttachment", "CSINode", "PersistentVolume", "Service")


def scores(harness, pod):
    return harness.scores(pod.name, namespace=pod.namespace)


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", range(200 if metafunc.config.getoption("--long") else 5))


def test_no_pod_waits_that_would_fit(seed):
    world = World(seed)
    for step in range(60):
        world.change()
        world.harness.settle()
        assert not [pod.key for pod in world.pending() if scores(world.harness, pod)], step


def test_what_is_kept_up_to_date_agrees_with_a_fresh_start(seed):
    world = World(seed)
    for _ in range(3):
        for _ in range(25):
            world.change()
            world.harness.settle()
        world.harness.apply(*(world.pod() for _ in range(8)))
        fresh = world.restarted()
        for pod in world.pending():
            assert scores(world.harness, pod) == scores(fresh, pod), pod


def test_a_what_if_is_judged_as_the_cluster_that_it_describes(seed):
    world = World(seed)
    harness = world.harness
    harness.apply(*(world.pod(nodeName=world.rng.choice(NODES)) for _ in range(20)))
    harness.apply(*(world.pod() for _ in range(10)))
    handle = harness.plugin("InterPodAffinity").handle
    newcomer, *pods = world.pending()
    for info in list(handle.nodes):
        evicted = [pod for pod in info.pods if world.rng.random() < 0.5]
        added = [newcomer.on_node(info.name)]
        what_if = handle.nodes.what_if(info.row, added, evicted)
        real = world.restarted([newcomer, *evicted], added)
        for pod in pods:
            state, status = handle.pre_filter(pod)
            fits = status.ok and handle.check(state, pod, what_if).ok
            assert fits == (info.name in scores(real, pod)), (info.name, pod)
