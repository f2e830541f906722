"""The matchers for gait stores. The default, or a name, stands for the first whose arrays a store has."""

from gpu_topsig.gait.matchers.barcodes import Bottleneck, Wasserstein
from gpu_topsig.gait.matchers.signatures import Angle, Cosine, Learned, LearnedLocated, LearnedSignature, Located

MATCHERS = (Located, LearnedLocated, Angle, Cosine, Learned, LearnedSignature, Bottleneck, Wasserstein)
