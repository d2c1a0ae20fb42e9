"""The annotation by which a pod asks for closer alignment than its profile does."""

ALIGNMENT = "kscheduler.io/numa-alignment"
PREFERRED, REQUIRED, SINGLE_ZONE = ALIGNMENTS = ("Preferred", "Required", "SingleZone")
