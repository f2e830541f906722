"""The matchers for gait stores."""

from gpu_topsig.recognition.matchers.learned import Learned
from gpu_topsig.recognition.matchers.signatures import Angle, Cosine

MATCHERS = (Angle, Cosine, Learned)
