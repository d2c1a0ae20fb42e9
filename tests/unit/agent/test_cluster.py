import asyncio

import msgspec

from kscheduler.agent.cluster import OWN_NODE, Mirror, OwnNode


def node(version, **labels):
    metadata = {"name": "n1", "resourceVersion": version, "labels": labels}
    status = {"conditions": [{"type": "Ready", "lastHeartbeatTime": version}]}
    return msgspec.convert({"metadata": metadata, "status": status}, OwnNode)


def test_a_heartbeat_is_kept_but_starts_no_round():
    async def changes_seen():
        seen = []
        mirror = Mirror(None, OWN_NODE, "", lambda: seen.append(mirror.objects["n1"]))
        mirror.close()
        for each in (node("1"), node("2"), node("3", pool="db"), node("4", pool="db")):
            mirror.put(each)
        return seen, mirror.objects["n1"]

    assert asyncio.run(changes_seen()) == ([node("1"), node("3", pool="db")], node("4", pool="db"))
