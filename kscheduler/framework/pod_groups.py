"""What the rules about groups of pods share."""

from kscheduler.api.selectors import Requirement, Selector

# What an absent label selector stands for. An empty one matches everybody.
NOBODY: Selector = (Requirement("", "In", ()),)
