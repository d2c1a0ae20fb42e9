"""The benchmark behind hack/bench. It reads /proc, so it needs Linux."""
