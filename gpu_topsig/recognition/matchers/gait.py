"""The matchers for gait stores."""

from gpu_topsig.recognition.matchers.barcodes import Bottleneck, Wasserstein
from gpu_topsig.recognition.matchers.learned import Learned
from gpu_topsig.recognition.matchers.signatures import Angle, Cosine

MATCHERS = (Angle, Cosine, Learned, Bottleneck, Wasserstein)
