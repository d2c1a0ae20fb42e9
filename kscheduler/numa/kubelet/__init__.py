"""How the kubelet admits a pod, as pure functions. `admission.admit` is the way in."""
