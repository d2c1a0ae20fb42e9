def pod(name, **spec):
    spec = {"containers": [{"name": "app", "image": "app"}], **spec}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}


def topology(name, **fields):
    version = "topology.node.k8s.io/v1alpha2"
    kind = "NodeResourceTopology"
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **fields}


def grant(api, subject, *rules):
    """Give a subject these rules across the cluster."""
    rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"generateName": "test-"}}
    role = api.create({**rbac, "kind": "ClusterRole", "rules": list(rules)})
    bind_role(api, subject, role["metadata"]["name"])


def bind_role(api, subject, role):
    rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"generateName": "test-"}}
    reference = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": role}
    api.create({**rbac, "kind": "ClusterRoleBinding", "roleRef": reference, "subjects": [subject]})


def service_account(name):
    return {"kind": "ServiceAccount", "name": name, "namespace": "default"}
