"""The ElasticQuotas of scheduler-plugins, of which only the namespace matters."""

from kscheduler.api.meta import Kind, Object

ELASTIC_QUOTA = Kind(
    "ElasticQuota", Object, "elasticquotas", "scheduling.x-k8s.io", ("v1alpha1",), namespaced=True
)
