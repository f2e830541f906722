"""The matchers for gait stores, with the default first."""

from gpu_topsig.gait.matchers.barcodes import Bottleneck, Wasserstein
from gpu_topsig.gait.matchers.signatures import Angle, Cosine, Learned

MATCHERS = (Angle, Cosine, Learned, Bottleneck, Wasserstein)
