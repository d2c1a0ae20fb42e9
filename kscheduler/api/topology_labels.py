"""The well-known labels that say where a node or a volume is."""

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
BETA_REGION = "failure-domain.beta.kubernetes.io/region"


def label_values(label: str) -> tuple[str, ...]:
    """The zones in a volume's label. A replicated volume has several."""
    return tuple(value.strip() for value in label.split("__"))
