"""The DeviceClasses of dynamic resource allocation, as far as they stand in for resources."""

from kscheduler.api.meta import Kind, Object, Part

# Every class also answers to this prefix and its own name.
CLASS_RESOURCE = "deviceclass.resource.kubernetes.io/"


class DeviceClassSpec(Part, frozen=True):
    extended_resource_name: str | None = None


class DeviceClass(Object, frozen=True):
    spec: DeviceClassSpec = DeviceClassSpec()


DEVICE_CLASS = Kind(
    "DeviceClass", DeviceClass, "deviceclasses", "resource.k8s.io", ("v1", "v1beta2", "v1beta1")
)
