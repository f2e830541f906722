"""The matchers of shapes."""

from gpu_topsig.recognition.matchers.base import Matcher

MATCHERS: tuple[type[Matcher], ...] = ()
